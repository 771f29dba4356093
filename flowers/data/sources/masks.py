"""Segmentation masks that lie among the photos, and would be learned as if they were photos."""

import re
from pathlib import PurePosixPath

from flowers.data.samples import Sample, Source
from flowers.errors import FlowersError
from flowers.system import console

_MASK_FOLDER = re.compile(
    r"(?i)(\w+[ _-])?(masks?|segmentations?|annotations?|gt|ground[ _]?truth)"
)
_PHOTO_FOLDER = re.compile(r"(?i)images?|imgs?|jpegimages")
_MASK_ENDING = re.compile(r"(?i)[ _-](mask|segmentation|seg|gt)([ _-]?\d+)?$")
_MAY_BE_MASK = re.compile(r"(?i)mask|seg|annotation|gt|truth")


def leave_out(source: Source) -> None:
    """Drop each image that is named as a mask, if its class has a photo of the same name."""
    labels = {sample.label_text for sample in source.samples}
    if len(labels) == 2 and all(
        any(map(kind.fullmatch, labels)) for kind in (_PHOTO_FOLDER, _MASK_FOLDER)
    ):
        source.label_error = FlowersError(
            f"{' and '.join(sorted(labels))} look like photos and their masks, not like classes. "
            "Put each class in its own folder, or give data.path a table of paths and labels."
        )
    suspected = {sample.name for sample in source.samples if _is_named_as_mask(sample)}
    if not suspected:
        return
    photos = {
        (sample.label, _stem(sample)) for sample in source.samples if sample.name not in suspected
    }
    masks = {
        sample.name
        for sample in source.samples
        if sample.name in suspected
        and (sample.label, _MASK_ENDING.sub("", _stem(sample))) in photos
    }
    if masks:
        source.samples = [sample for sample in source.samples if sample.name not in masks]
        source.notes.append(
            f"Left out {console.count(len(masks), 'mask')} of other images, such as {min(masks)}. "
            "To use them, list all images in a table."
        )


def _is_named_as_mask(sample: Sample) -> bool:
    if sample.label is None or not _MAY_BE_MASK.search(sample.name):  # This is the quick test.
        return False
    folders = [name for name in sample.name.split("/")[:-1] if name != sample.label]
    return any(map(_MASK_FOLDER.fullmatch, folders)) or bool(_MASK_ENDING.search(_stem(sample)))


def _stem(sample: Sample) -> str:
    return PurePosixPath(sample.name).stem
