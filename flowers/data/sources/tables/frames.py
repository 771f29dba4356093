"""A pandas DataFrame of paths and labels."""

import os
from typing import TYPE_CHECKING

from flowers.data.samples import Source
from flowers.data.sources.tables import reader, table
from flowers.data.sources.tables.table import Table
from flowers.errors import FlowersError
from flowers.settings import DataSettings

if TYPE_CHECKING:
    from pandas import DataFrame

_ORIGIN = "the DataFrame"


def is_frame(data: object) -> bool:
    """It doesn't import pandas."""
    return hasattr(data, "columns") and hasattr(data, "itertuples")


def read(frame: "DataFrame", settings: DataSettings) -> Source:
    """Its paths count from the working folder."""
    header = [str(name) for name in frame.columns]
    column = table.image_column(header, settings, _ORIGIN)
    if column is None:
        raise FlowersError(
            f"Can't tell which column of {_ORIGIN} has the paths. {table.listed(header)} "
            'Name it, as in data={"image_key": "photo"}.'
        )
    values = list(frame.astype(object).where(frame.notna(), None).itertuples(index=False))
    if not all(isinstance(row[column], str | int | os.PathLike | None) for row in values):
        raise FlowersError(
            f"The column {header[column]} must hold paths. For pixels, pass (images, labels)."
        )
    rows = {line: list(map(table.as_cell, row)) for line, row in enumerate(values)}
    return reader.source_of("csv", [Table(_ORIGIN, header, rows, column)], None, settings)
