"""How many edited copies are found, and the headline when a coin chose each photo's label."""

import random
import tempfile
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from benchmarks.harness import ROOT, settings_for, verdict
from flowers import pipeline
from flowers.config.command import Command
from flowers.training.job import Job

PHOTOS, COPIES = 200, 3


def cropped(image: Image.Image, rng: random.Random, side: float) -> Image.Image:
    left, top = (rng.uniform(0, 1 - side) * length for length in image.size)
    return image.crop((left, top, left + side * image.width, top + side * image.height))


def tilted(image: Image.Image, rng: random.Random, most: float) -> Image.Image:
    return image.rotate(rng.uniform(-most, most), Image.Resampling.BILINEAR)


def recoloured(image: Image.Image, rng: random.Random) -> Image.Image:
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = change(image).enhance(rng.uniform(0.6, 1.4))
    return image


def everything(image: Image.Image, rng: random.Random) -> Image.Image:
    return recoloured(tilted(cropped(ImageOps.mirror(image), rng, 0.85), rng, 15), rng)


EDITS = {
    "resized": lambda image, rng: image.reduce(2),
    "mirrored": lambda image, rng: ImageOps.mirror(image),
    "turned": lambda image, rng: image.rotate(rng.choice([90, 180, 270]), expand=True),
    "tilted": lambda image, rng: tilted(image, rng, 30),
    "cropped": lambda image, rng: cropped(image, rng, rng.uniform(0.7, 0.9)),
    "recoloured": recoloured,
    "burst": lambda image, rng: cropped(tilted(image, rng, 2), rng, 0.95),
    "everything": everything,
}


def augment(photos: Path, folder: Path) -> None:
    """CLASS/PHOTO_EDIT.jpg"""
    rng = random.Random(0)
    for number, path in enumerate(rng.sample(sorted(photos.glob("*/*.jpg")), PHOTOS)):
        home, photo = folder / ["heads", "tails"][number % 2], Image.open(path).convert("RGB")
        home.mkdir(parents=True, exist_ok=True)
        photo.save(home / f"{number}_original.jpg")
        for edit in rng.sample(list(EDITS), COPIES):
            EDITS[edit](photo, rng).save(home / f"{number}_{edit}.jpg")


def main(options: Namespace) -> None:
    photos = options.photos
    with tempfile.TemporaryDirectory(dir=ROOT / "outputs") as name:
        augment(photos, Path(name, "data"))
        settings = settings_for(Path(name, "data"))
        data = pipeline.prepare(settings)
        run = pipeline.train(Job(settings, Path(name, "run"), Command(())), lambda _: data)
    names = (Path(entry.sample.name).stem.partition("_") for entry in data.selection.entries)
    family_of = dict(zip(names, data.duplicates.family_of, strict=True))
    found = defaultdict(list)
    for (number, _, edit), family in family_of.items():
        if edit in EDITS:
            found[edit].append(family == family_of[number, "_", "original"])
    print(", ".join(f"{edit} {np.mean(found[edit]):.0%}" for edit in EDITS))
    headline = run.metrics[run.metrics["headline"]]["accuracy"]
    verdict("Headline for coin tosses", 100 * headline, at_most=58)
