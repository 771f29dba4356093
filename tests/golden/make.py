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
    import timm
    import torch
    from torchvision.transforms.functional import normalize, to_tensor

    sys.path.append(str(Path(__file__).parents[2] / "benchmarks" / "peers"))
    from common import dinov2, inception

    model, weights = sys.argv[1:]
    with torch.no_grad():
        image = normalize(to_tensor(picture(224)), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        if model == "mobilenet_v3":
            network = timm.create_model("mobilenetv3_large_100", checkpoint_path=weights).eval()
            (features,) = network.forward_head(
                network.forward_features(image[None]), pre_logits=True
            )
        elif model.startswith("dinov2"):
            (tokens,) = dinov2(weights, 768 if model == "dinov2_base" else 384)(
                image[None]
            ).last_hidden_state
            features = torch.cat([tokens[0], tokens[1:].mean(dim=0)])
        else:
            (features,) = inception(weights)(normalize(to_tensor(picture(299)), 0.5, 0.5)[None])
    np.save(path(model), features.numpy())
