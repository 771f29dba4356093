"""Rewrites a golden output with the peers' libraries, in their environment: MODEL WEIGHTS"""

import sys
from pathlib import Path

import numpy as np


def path(model):
    return Path(__file__).with_name(f"{model}_final_pool.npy")


def picture(size):
    y, x, channel = np.mgrid[:size, :size, :3]
    waves = np.sin(x / (7 + 5 * channel)) * np.cos(y / 11 + x * y / 4000)
    return (127.5 + 100 * waves + (x * 7 + y * 13) % 23).astype(np.uint8)


if __name__ == "__main__":
    import torch
    from torchvision.transforms.functional import normalize, to_tensor

    sys.path.append(str(Path(__file__).parents[2] / "benchmarks" / "peers"))
    from common import dinov2, inception

    model, weights = sys.argv[1:]
    with torch.no_grad():
        if model == "dinov2":
            image = normalize(to_tensor(picture(224)), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
            (tokens,) = dinov2(weights)(image[None]).last_hidden_state
            features = torch.cat([tokens[0], tokens[1:].mean(dim=0)])
        else:
            (features,) = inception(weights)(normalize(to_tensor(picture(299)), 0.5, 0.5)[None])
    np.save(path(model), features.numpy())
