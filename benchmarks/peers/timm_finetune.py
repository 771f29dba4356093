"""All layers, one cycle, crops and flips: PHOTOS MODEL WEIGHTS SPLIT.csv RATE EPOCHS"""

import csv
import sys
from pathlib import Path

import torch
from common import SIDES, autocast, image_folder, timm_model
from torch.utils.data import DataLoader, Subset
from torchvision import transforms

BATCH_SIZE = 16

if __name__ == "__main__":
    photos, name, weights, split_file, peak_rate, epochs = sys.argv[1:]
    torch.manual_seed(0)
    with Path(split_file).open() as file:
        splits = {Path(photos, row["sample"]): row["split"] for row in csv.DictReader(file)}
    plain, augmented = image_folder(photos, name), image_folder(photos, name)
    augmented.transform.transforms[0] = transforms.Compose(
        [
            transforms.RandomResizedCrop(SIDES[name], scale=(0.35, 1)),
            transforms.RandomHorizontalFlip(),
        ]
    )

    def part(images, name):
        rows = [
            row for row, (path, _) in enumerate(images.samples) if splits.get(Path(path)) == name
        ]
        return Subset(images, rows)

    model = timm_model(name, weights)
    model.reset_classifier(len(plain.classes))
    model = model.to(memory_format=torch.channels_last).train()
    loader = DataLoader(part(augmented, "train"), BATCH_SIZE, shuffle=True, drop_last=True)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    cycle = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, float(peak_rate), int(epochs) * len(loader)
    )
    for _ in range(int(epochs)):
        for batch, labels in loader:
            with autocast():
                logits = model(batch.to(memory_format=torch.channels_last))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits.float(), labels).backward()
            optimizer.step()
            cycle.step()

    model.eval()
    torch.save(model.state_dict(), Path(split_file).with_name("timm.pt"))
    for split in ("validation", "test"):
        with torch.inference_mode(), autocast():
            right = [
                model(batch.to(memory_format=torch.channels_last)).argmax(dim=1) == labels
                for batch, labels in DataLoader(part(plain, split), 8)
            ]
        print(f"{split} {torch.cat(right).float().mean():.4f}")
