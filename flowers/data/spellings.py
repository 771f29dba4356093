"""One class, written in several ways."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from flowers.data.samples import Source, sorted_classes
from flowers.system import console

_SHORTEST_WORD = 3
"""In anything shorter, such as a letter or a chemical symbol, the case may be what matters."""


def key_of(name: str) -> str:
    """The same for every spelling of a class: in any Unicode form and case, with outer spaces."""
    tidy = _tidied(name)
    if len(tidy) < _SHORTEST_WORD:
        return tidy
    return unicodedata.normalize("NFKC", tidy).casefold()  # That takes in full-width letters.


def take_classes_from_labels(source: Source, order: Sequence[str] = ()) -> None:
    """For a source whose labels are text. Spellings of one class are joined under the commonest.

    The classes are sorted, unless the data gives them an `order`.
    """
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for name, number in Counter(tag for sample in source.samples for tag in sample.tags).items():
        spellings[key_of(name)][name] = number
    renamed = {}
    for images in spellings.values():
        if len(images) > 1:
            commonest = _tidied(max(images, key=lambda name: (images[name], name)))
            renamed.update(dict.fromkeys(images, commonest))
    if renamed:
        source.samples = [sample.with_classes_renamed(renamed) for sample in source.samples]
        changes = [f"{old!a} as {new!a}" for old, new in sorted(renamed.items()) if old != new]
        source.notes.append(
            f"Took {console.first_few(changes)}, since they differ only in case, spaces or Unicode "
            "form. If they are different classes, rename one."
        )
    places = {name: place for place, name in enumerate(order)}
    source.classes = sorted_classes(source.samples)
    source.classes.sort(key=lambda name: places.get(name, len(order)))


def _tidied(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()
