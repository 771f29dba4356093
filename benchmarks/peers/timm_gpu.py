"""timm with a tuned DataLoader, then logistic regression: NAME WEIGHTS PHOTOS OUTPUT DEVICE

Every core decodes, pixels travel as pinned uint8, and the network runs channels-last in float16.
"""

import os
import sys

import timm
import torch
from safetensors.torch import load_file
from torchvision import datasets, transforms


def extract(name, weights, photos, device):
    with torch.device("meta"):  # Random weights would only waste time.
        model = timm.create_model(name, num_classes=0)
    state = {key: value.float() for key, value in load_file(weights).items()}
    assert not model.load_state_dict(state, strict=False, assign=True).missing_keys
    model = model.eval().to(device, memory_format=torch.channels_last)
    config = model.pretrained_cfg
    resize = transforms.Resize(config["input_size"][1:])
    images = datasets.ImageFolder(photos, transforms.Compose([resize, transforms.PILToTensor()]))
    workers = len(os.sched_getaffinity(0))
    loader = torch.utils.data.DataLoader(
        images, 64, num_workers=workers, pin_memory=device == "cuda"
    )
    mean, deviation = (
        255 * torch.tensor(config[key], device=device)[:, None, None] for key in ("mean", "std")
    )
    features = []
    with torch.no_grad(), torch.autocast(device, enabled=device == "cuda"):
        for batch, _ in loader:
            batch = batch.to(device, non_blocking=True, memory_format=torch.channels_last)
            features.append(model((batch - mean) / deviation).float())
    return torch.cat(features), torch.tensor(images.targets, device=device)


def fit(features, labels):
    head = torch.nn.Linear(features.shape[1], int(labels.max()) + 1, device=features.device)
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        penalty = head.weight.square().sum() / (2 * len(labels))
        value = torch.nn.functional.cross_entropy(head(features), labels) + penalty
        value.backward()
        return value

    optimizer.step(loss)
    return head


if __name__ == "__main__":
    name, weights, photos, output, device = sys.argv[1:]
    features, labels = extract(name, weights, photos, device)
    is_test = torch.arange(len(labels), device=device) % 5 == 0
    head = fit(features[~is_test], labels[~is_test])
    torch.save(head.state_dict(), output)
    print(f"accuracy {(head(features[is_test]).argmax(1) == labels[is_test]).float().mean():.3f}")
