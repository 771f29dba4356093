"""Rewrites the golden output with timm, in the peers' environment: make.py MODEL.safetensors"""

import sys
from pathlib import Path

import numpy as np

FILE = Path(__file__).with_name("inception_v3_final_pool.npy")


def picture():
    y, x, channel = np.mgrid[:299, :299, :3]
    waves = np.sin(x / (7 + 5 * channel)) * np.cos(y / 11 + x * y / 4000)
    return (127.5 + 100 * waves + (x * 7 + y * 13) % 23).astype(np.uint8)


if __name__ == "__main__":
    import timm
    import torch
    from safetensors.torch import load_file

    model = timm.create_model("inception_v3", num_classes=0).eval()
    assert not model.load_state_dict(load_file(sys.argv[1]), strict=False).missing_keys
    with torch.no_grad():
        np.save(FILE, model(torch.tensor(picture()).permute(2, 0, 1)[None] / 127.5 - 1)[0].numpy())
