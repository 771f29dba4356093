"""What a run keeps to recognise its training images, in whatever form they come back."""

import zipfile
from pathlib import Path

import numpy as np

from flowers.audit import copies
from flowers.data.samples import TRAIN
from flowers.errors import FlowersError
from flowers.features.extraction import Features
from flowers.system import csv_files, run_files
from flowers.training.prepared import Prepared


def save(path: Path, data: Prepared) -> None:
    """Keep the training images and their held-out copies, which are no newer to the model."""
    rows = np.array([*data.selection.rows(TRAIN), *sorted(data.duplicates.leaked)])
    np.savez(path, thumbnails=copies.grey_thumbnails(data.features.thumbnails, rows))


def recognise(folder: Path, features: Features) -> np.ndarray:
    """For each of these images, whether the run in `folder` was trained on it."""
    split, pictures = folder / run_files.SPLIT, folder / run_files.TRAINED_ON
    rows = csv_files.read(split) if split.exists() else []
    hashes = {row["content_hash"] for row in rows if row["split"] == TRAIN}
    is_known = np.array([entry.content_hash in hashes for entry in features.entries])
    if pictures.exists() and not is_known.all():
        others = np.flatnonzero(~is_known)
        greys = copies.grey_thumbnails(features.thumbnails, others)
        is_known[others] = copies.are_among(greys, _load(pictures))
    return is_known


def _load(path: Path) -> np.ndarray:
    try:
        with np.load(path) as stored:
            return stored["thumbnails"]
    except (zipfile.BadZipFile, EOFError, ValueError, KeyError) as error:
        raise FlowersError(f"{path} is damaged. Copy the whole run folder again.") from error
