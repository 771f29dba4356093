"""A source as a `tf.data.Dataset`, for people with a model of their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from flowers.data.convert import writers
from flowers.data.images import decode
from flowers.data.quick_selection import select_quickly
from flowers.data.samples import SPLITS, Sample, Source, hash_samples, label_array, split_in
from flowers.data.selection import require_readable
from flowers.errors import FlowersError, UnreadableImage
from flowers.settings import SplitSettings, require_at_least_one, require_choice
from flowers.system.framework import load_tensorflow
from flowers.system.keras_types import Dataset, Tensor
from flowers.system.parallel import usable_cores

_UNBATCHED_READ = 16

BatchLoader = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From a batch of indices to images and labels, or to names and files."""


@dataclass(frozen=True)
class Stream:
    """The options of `flowers.dataset`."""

    image_size: tuple[int, int]
    batch_size: int | None
    drop_remainder: bool
    epochs: int | None
    shuffle: bool
    seed: int
    decode: bool

    def __post_init__(self) -> None:
        require_at_least_one(
            image_size=min(self.image_size), batch_size=self.batch_size, epochs=self.epochs
        )


def choose(
    source: Source, split: str | None, settings: SplitSettings
) -> tuple[list[Sample], list[str]]:
    """The samples of a split as training makes it, or all that are readable; and the classes."""
    if split is None:
        entries, unreadable = hash_samples(
            source.labelled or source.samples, lambda content, _: decode.check(content)
        )
        require_readable(unreadable, len(entries) + len(unreadable))
        return [entry.sample for entry in entries], source.classes
    split = split_in(split) or split
    require_choice("split", split, *SPLITS)
    selection = select_quickly(source, settings)
    if rows := sorted(selection.rows(split)):
        return [selection.entries[row].sample for row in rows], selection.classes
    raise FlowersError(f"The {split} split has no images. Choose another, or split=None for all.")


def build(samples: Sequence[Sample], classes: list[str], stream: Stream) -> Dataset:
    """The samples as a dataset that reads each image only when it is asked for."""
    tf = load_tensorflow()
    if stream.drop_remainder and len(samples) < (stream.batch_size or 1):
        raise FlowersError(
            f"There are {len(samples)} images, too few for one whole batch. "
            "Lower batch_size, or leave drop_remainder off."
        )
    # Shuffling indices mixes perfectly, however the data is sorted, and buffers no images.
    indices = tf.data.Dataset.range(len(samples))
    if stream.shuffle:
        indices = indices.shuffle(len(samples), stream.seed, reshuffle_each_iteration=True)
    size = stream.batch_size or _UNBATCHED_READ
    indices = indices.batch(size, drop_remainder=stream.drop_remainder and bool(stream.batch_size))
    load = _images(samples, classes, stream) if stream.decode else _files(samples)
    batches = indices.map(load, num_parallel_calls=usable_cores(), deterministic=True)
    if stream.batch_size is None:
        batches = batches.unbatch().apply(tf.data.experimental.assert_cardinality(len(samples)))
    dataset = batches.repeat(stream.epochs).prefetch(2)
    dataset.class_names = classes
    return dataset


def _images(samples: Sequence[Sample], classes: list[str], stream: Stream) -> BatchLoader:
    tf = load_tensorflow()
    labels = label_array(samples, classes)
    # Keras's losses take rows of 0 and 1 as floats.
    label_type = tf.int32 if labels.ndim == 1 else tf.float32
    all_labels = tf.constant(labels)

    def read(indices: np.ndarray) -> np.ndarray:
        batch = np.empty((len(indices), *stream.image_size, 3), np.uint8)
        for place, index in enumerate(indices):
            try:
                batch[place] = decode.decode(samples[index].content(), stream.image_size)
            except UnreadableImage as error:
                raise FlowersError(f"{samples[index].name}: {error}. Remove it.") from error
        return batch

    def load(indices: Tensor) -> tuple[Tensor, Tensor]:
        images = tf.numpy_function(read, [indices], tf.uint8, stateful=False)
        images.set_shape((indices.shape[0], *stream.image_size, 3))
        return tf.cast(images, tf.float32), tf.cast(tf.gather(all_labels, indices), label_type)

    return tf.autograph.experimental.do_not_convert(load)


def _files(samples: Sequence[Sample]) -> BatchLoader:
    tf = load_tensorflow()
    names = tf.constant([sample.name.encode(errors="surrogateescape") for sample in samples])

    def read(indices: np.ndarray) -> np.ndarray:
        return np.array([writers.as_file(samples[index].content()) for index in indices], object)

    def load(indices: Tensor) -> tuple[Tensor, Tensor]:
        contents = tf.numpy_function(read, [indices], tf.string, stateful=False)
        contents.set_shape(indices.shape)
        return tf.gather(names, indices), contents

    return tf.autograph.experimental.do_not_convert(load)
