"""ImageFolder, channels-last, batches of 8, logistic regression: PHOTOS WEIGHTS OUTPUT"""

import sys

import torch
from common import autocast, fit_and_save, image_folder, inception

if __name__ == "__main__":
    photos, weights, output = sys.argv[1:]
    model = inception(weights).to(memory_format=torch.channels_last)
    images = image_folder(photos)
    with torch.inference_mode(), autocast():
        features = [
            model(batch.to(memory_format=torch.channels_last)).float()
            for batch, _ in torch.utils.data.DataLoader(images, batch_size=8)
        ]
    fit_and_save(torch.cat(features).numpy(), images.targets, output)
