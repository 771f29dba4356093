"""Labels in the files' names, as in `daisy_12.jpg`."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from flowers.data.samples import TEST, Sample
from flowers.errors import FlowersError
from flowers.system import console

_USUAL_PATTERNS = (
    r"(.+)_\d+",
    r"(.+)\.\d+",
    r"(.+)-\d+",
    r"(.+?) ?\(\d+\)",
    r"(.+) \d+",
    r"^(\D+)\d+",
    r"^([^_]+)_",
    r"^([^-]+)-",
    r"_([^_.]+)\.\w+$",
)
_NAMES_TRIED = 5000
_FEWEST_IN_A_CLASS, _LEAST_SHARE_MATCHED = 3, 0.9


def labels_of(samples: Sequence[Sample], pattern: str) -> list[str | None]:
    found = [_label(sample.name, pattern) for sample in samples]
    if samples and not any(found):
        raise FlowersError(
            f"data.label_pattern='{pattern}' matches no file's name, such as {samples[0].name}. "
            + (advice(samples) or "It is a regular expression, with the label in brackets.")
        )
    return found


def advice(samples: Sequence[Sample]) -> str:
    """The setting to add, if a usual pattern sorts the names into classes. Otherwise nothing."""
    names = [sample.name for sample in samples if sample.split != TEST]
    names = names[:: len(names) // _NAMES_TRIED + 1]
    for pattern in _USUAL_PATTERNS:
        sizes = Counter(filter(None, (_label(name, pattern) for name in names)))
        fits_most = sizes.total() >= _LEAST_SHARE_MATCHED * len(names)
        has_classes = 2 <= len(sizes) <= sizes.total() / _FEWEST_IN_A_CLASS
        if fits_most and has_classes:
            return (
                f"If the files' names give the classes ({console.first_few(sorted(sizes), 6)}), "
                f"add data.label_pattern='{pattern}'"
            )
    return ""


def _label(name: str, pattern: str) -> str | None:
    """Only a pattern with a slash sees the folders. One that ends in `$` may omit the suffix."""
    path = PurePosixPath(name if "/" in pattern else name.rpartition("/")[2])
    match = re.search(pattern, str(path)) or re.search(pattern, str(path).removesuffix(path.suffix))
    label = match[1] if match else None
    return label.strip() if label else None
