"""DINOv2's class and mean patch tokens, in images a second: PHOTOS WEIGHTS WIDTH DTYPE IMAGES"""

import sys
import time

import torch
from common import dinov2
from torch.utils.data import DataLoader, Subset
from torchvision import datasets, transforms

if __name__ == "__main__":
    photos, weights, width, dtype, number = sys.argv[1:]
    model = dinov2(weights, int(width)).to(getattr(torch, dtype))
    steps = [
        transforms.Resize((224, 224)),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    images = datasets.ImageFolder(photos, transforms.Compose(steps))
    with torch.inference_mode():
        for chosen in (range(8), range(int(number))):  # The first warms up.
            start, features = time.perf_counter(), []
            for batch, _ in DataLoader(Subset(images, chosen), batch_size=8):
                tokens = model(batch.to(model.dtype)).last_hidden_state
                features.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1))
    print(int(number) / (time.perf_counter() - start))
