"""Typed settings, checked when built. Their defaults are in conf/."""

import math
import re
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowers.errors import FlowersError
from flowers.system import urls
from flowers.system.storage import user_path

DATA_KINDS = ("auto", "directory", "tfrecord", "npy", "csv", "parquet", "webdataset")
if TYPE_CHECKING:
    OneOrSeveral = str | list[str] | None
    Size = int | list[int] | None
else:
    OneOrSeveral = Size = Any  # OmegaConf can't check a union with a list.
_MOST_VIEWS = 100
_SIDES = range(28, 1025)


def _require(condition: object, setting: str, allowed: str, received: object) -> None:
    if not condition:
        raise FlowersError(f"{setting} must be {allowed}. Received: {received}")


def require_choice(setting: str, received: str, *choices: str) -> None:
    _require(received in choices, setting, "one of " + ", ".join(choices), received)


def require_at_least_one(**numbers: int | None) -> None:
    for name, number in numbers.items():
        _require(number is None or number >= 1, name, "at least 1", number)


def require_confidence(lowest: float) -> None:
    _require(0 <= lowest <= 1, "--min-confidence", "from 0 to 1", lowest)


def _compiled(pattern: str, setting: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise FlowersError(
            f"{setting} must be a regular expression ({error}). Received: {pattern}"
        ) from error


def _as_list(value: OneOrSeveral) -> list[str]:
    if value is None:
        return []
    return [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]


@dataclass(frozen=True)
class DataSettings:
    """Where the images are. What is left at None is inferred from the data."""

    kind: str = "auto"
    path: OneOrSeveral = None
    labels: str | None = None
    image_key: str | None = None
    label_key: OneOrSeveral = None
    name_key: str | None = None
    shape: list[int] | None = None
    value_range: list[float] | None = None
    # A sweep's stored trials are matched by a hash of this class's repr, so that must not grow.
    label_pattern: str | None = field(default=None, repr=False)
    label_separator: str | None = field(default=None, repr=False)
    limit: int | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        require_choice("data", self.kind, *DATA_KINDS)
        has_path = self.path is None or (self.paths and all(self.paths))
        _require(has_path, "data.path", "a folder, file, archive, glob or URL", "nothing")
        _require(self.limit is None or self.limit >= 1, "data.limit", "at least 1", self.limit)
        if self.label_pattern is not None:
            groups = _compiled(self.label_pattern, "data.label_pattern").groups
            allowed = r"a regular expression with the label in brackets, like '(.+)_\d+'"
            _require(groups == 1, "data.label_pattern", allowed, self.label_pattern)
        if self.shape is not None:
            valid = len(self.shape) in (2, 3) and min(self.shape) > 0
            _require(valid, "data.shape", "like [64,64,3]", self.shape)
        if self.value_range is not None:
            valid = len(self.value_range) == 2 and self.value_range[0] < self.value_range[1]
            _require(valid, "data.value_range", "[black,white], like [-1,1]", self.value_range)

    @property
    def paths(self) -> list[str]:
        return _as_list(self.path)

    @property
    def label_keys(self) -> list[str]:
        return _as_list(self.label_key)


@dataclass(frozen=True)
class SplitSettings:
    validation: float
    test: float
    seed: int
    folds: int | None = None
    group_by: str | None = None
    reuse: str | None = None
    # A sweep's stored trials are matched by a hash of this class's repr, so that must not grow.
    own: bool = field(default=True, repr=False)

    def __post_init__(self) -> None:
        for name, share in (("validation", self.validation), ("test", self.test)):
            _require(0 <= share < 1, f"split.{name}", "a fraction from 0 to below 1", share)
        held_out = self.validation + self.test
        _require(held_out < 1, "split.validation + split.test", "below 1", round(held_out, 6))
        _require(
            self.folds is None or self.folds == 0 or self.folds >= 2,
            "split.folds",
            "at least 2, or 0 for none",
            self.folds,
        )
        _compiled(self.group_by or "", "split.group_by")


USUAL_SPLIT = SplitSettings(validation=0.1, test=0.1, seed=0)
"""As in conf/config.yaml, for code that runs without Hydra. A test keeps the two alike."""


@dataclass(frozen=True)
class ModelSettings:
    name: str
    weights: str | None
    precision: str
    features: str
    size: Size = None
    """A side, or height and width. By default, the model's own."""

    def __post_init__(self) -> None:
        require_choice("model.precision", self.precision, "auto", "float32")
        require_choice("model.features", self.features, "auto", "all_blocks", "final_pool")
        if self.size is not None:
            sides = self.size if isinstance(self.size, list) else [self.size] * 2
            valid = len(sides) == 2 and all(type(side) is int and side in _SIDES for side in sides)
            allowed = f"a side or [height,width], from {_SIDES[0]} to {_SIDES[-1]} pixels"
            _require(valid, "model.size", allowed, self.size)

    @property
    def shape(self) -> tuple[int, int] | None:
        """Height and width."""
        if isinstance(self.size, list):
            return self.size[0], self.size[1]
        return None if self.size is None else (self.size, self.size)


@dataclass(frozen=True)
class FitSettings:
    learning_rate: float
    epochs: int
    batch_size: int
    dropout: float
    weight_decay: float

    def __post_init__(self) -> None:
        self._check("train.head")

    def _check(self, group: str) -> None:
        rate, decay = self.learning_rate, self.weight_decay
        _require(0 < rate < math.inf, f"{group}.learning_rate", "above 0", rate)
        _require(self.epochs >= 1, f"{group}.epochs", "at least 1", self.epochs)
        _require(self.batch_size >= 1, f"{group}.batch_size", "at least 1", self.batch_size)
        _require(0 <= self.dropout < 1, f"{group}.dropout", "from 0 to below 1", self.dropout)
        _require(0 <= decay < math.inf, f"{group}.weight_decay", "0 or more", decay)


@dataclass(frozen=True)
class TrainSettings(FitSettings):
    views: int
    blocks: int = 0
    """How many of the backbone's top blocks are fine-tuned."""
    head: FitSettings | None = None
    """For the head that fine-tuning starts from."""

    def __post_init__(self) -> None:
        self._check("train")
        _require(0 <= self.views <= _MOST_VIEWS, "train.views", f"0 to {_MOST_VIEWS}", self.views)
        if self.head:
            _require(self.blocks >= 1, "train.blocks", "at least 1", self.blocks)
        else:
            _require(not self.blocks, "train.blocks", "used with train=finetune", self.blocks)

    @property
    def of_head(self) -> FitSettings:
        """The settings that train the head, with or without fine-tuning."""
        return self.head or self


@dataclass(frozen=True)
class Settings:
    dataset: str
    data: DataSettings
    split: SplitSettings
    model: ModelSettings
    train: TrainSettings
    seed: int
    device: str
    cluster: str | None

    def __post_init__(self) -> None:
        allowed = "one of sample, flower_photos (for your own images, use data.path)"
        _require(self.dataset in ("sample", "flower_photos"), "dataset", allowed, self.dataset)
        require_choice("device", self.device, "auto", "cpu", "gpu")
        _require(0 <= self.seed < 2**31, "seed", "from 0 to 2147483647", self.seed)
        if self.train.blocks and self.split.folds:
            raise FlowersError(
                "split.folds cross-validates a head, and can't go with train=finetune. "
                "For a steadier score, run once with each of several split.seed."
            )

    def with_paths_in(self, folder: Path) -> "Settings":
        """With every relative path counted from this folder."""

        def located(path: str | None) -> str | None:
            return str(folder / user_path(path)) if path and not urls.is_url(path) else path

        paths = [str(located(path)) for path in self.data.paths]
        path = paths if isinstance(self.data.path, list) else next(iter(paths), None)
        return replace(
            self,
            data=replace(self.data, path=path, labels=located(self.data.labels)),
            split=replace(self.split, reuse=located(self.split.reuse)),
            model=replace(self.model, weights=located(self.model.weights)),
        )

    def flat(self) -> dict[str, object]:
        """Every value, by its name on the command line. All runs have the same names."""
        groups = asdict(self)
        del groups["train"]["head"]
        groups["train.head"] = {
            setting.name: getattr(self.train.of_head, setting.name)
            for setting in fields(FitSettings)
        }
        flat: dict[str, object] = {}
        for name, value in groups.items():
            if isinstance(value, dict):
                flat.update({f"{name}.{key}": inner for key, inner in value.items()})
            else:
                flat[name] = value
        return flat
