"""The features in TensorBoard's Projector, with labels and thumbnails."""

from pathlib import Path

from flowers.audit.sketch import sketch
from flowers.data.samples import NO_LABEL, SPLITS
from flowers.engines.rows import THUMBNAIL_SIDE
from flowers.reports import pictures
from flowers.system import console, csv_files
from flowers.training.prepared import Prepared

_MOST_POINTS, _DIMENSIONS = 2000, 256
# Relative paths, so that a run folder can move.
_CONFIG = """embeddings {{
  tensor_name: "features"
  tensor_path: "features.bytes"
  tensor_shape: [{points}, {dimensions}]
  metadata_path: "features.tsv"
  sprite {{ image_path: "features.jpg" single_image_dim: [{side}, {side}] }}
}}
"""


def write(folder: Path, data: Prepared) -> None:
    selection = data.selection
    rows = selection.rows(*SPLITS)[:_MOST_POINTS]  # In order of content hash, so a fair sample.
    points = sketch(data.features.matrix, rows, _DIMENSIONS)
    (folder / "features.bytes").write_bytes(points.astype("<f4").tobytes())
    sprite = pictures.sheet(data.features.thumbnails[rows])
    (folder / "features.jpg").write_bytes(pictures.encoded(sprite, "JPEG"))
    lines = ["label\tsplit\tsample"]
    for row in rows:
        sample = selection.entries[row].sample
        cells = (sample.label_text or NO_LABEL, selection.splits[row], sample.name)
        lines.append("\t".join(console.one_line(str(csv_files.escape(cell))) for cell in cells))
    (folder / "features.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    config = _CONFIG.format(points=len(rows), dimensions=points.shape[1], side=THUMBNAIL_SIDE)
    (folder / "projector_config.pbtxt").write_text(config)
