"""All layers, three epochs of one cycle, crops and flips: PHOTOS WEIGHTS SPLIT.csv"""

import csv
import sys
from pathlib import Path

import torch
from common import autocast, image_folder, inception
from torch.utils.data import DataLoader, Subset
from torchvision import transforms

EPOCHS, BATCH_SIZE, PEAK_RATE = 3, 16, 3e-4

if __name__ == "__main__":
    photos, weights, split_file = sys.argv[1:]
    torch.manual_seed(0)
    with Path(split_file).open() as file:
        splits = {Path(photos, row["sample"]): row["split"] for row in csv.DictReader(file)}
    plain, augmented = image_folder(photos), image_folder(photos)
    augmented.transform.transforms[0] = transforms.Compose(
        [transforms.RandomResizedCrop(299, scale=(0.35, 1)), transforms.RandomHorizontalFlip()]
    )

    def part(images, name):
        rows = [
            row for row, (path, _) in enumerate(images.samples) if splits.get(Path(path)) == name
        ]
        return Subset(images, rows)

    model = inception(weights)
    model.reset_classifier(len(plain.classes))
    model = model.to(memory_format=torch.channels_last).train()
    loader = DataLoader(part(augmented, "train"), BATCH_SIZE, shuffle=True, drop_last=True)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_RATE, EPOCHS * len(loader))
    for _ in range(EPOCHS):
        for batch, labels in loader:
            with autocast():
                logits = model(batch.to(memory_format=torch.channels_last))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits.float(), labels).backward()
            optimizer.step()
            cycle.step()

    model.eval()
    with torch.inference_mode(), autocast():
        right = [
            model(batch.to(memory_format=torch.channels_last)).argmax(dim=1) == labels
            for batch, labels in DataLoader(part(plain, "test"), 8)
        ]
    torch.save(model.state_dict(), Path(split_file).with_name("timm.pt"))
    print(f"accuracy {torch.cat(right).float().mean():.4f}")
