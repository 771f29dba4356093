"""An Excel workbook, as the CSV text that Excel would save."""

import csv
import io
import warnings
import zipfile
from pathlib import Path

from flowers.data.images import decode
from flowers.data.sources import archive
from flowers.data.sources.tables import table
from flowers.errors import FlowersError
from flowers.system import extras

_ROWS_PROBED = 21


def as_text(path: Path) -> str:
    """Of the first sheet that seems to list images, or else of the first."""
    openpyxl = extras.load("openpyxl", "excel", "Reading .xlsx")
    try:
        with zipfile.ZipFile(path) as packed:
            if sum(item.file_size for item in packed.infolist()) > archive.expansion_limit(path):
                raise archive.expands_too_far(path)
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # About styles.
            sheets = []
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs store a wrong size.
                sheets.append([list(map(table.as_cell, row)) for row in sheet.values])
                if _lists_images(sheets[-1][:_ROWS_PROBED]):
                    break
            else:
                sheets.reverse()
            rows = sheets[-1]
    except FlowersError:
        raise
    except Exception as error:  # Its zip and XML readers raise many kinds on damaged input.
        raise FlowersError(
            f"{path} is damaged, or isn't an Excel workbook ({error}). Save it again."
        ) from error
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _lists_images(rows: list[list[str]]) -> bool:
    return any(
        table.usual_column(row, "path") is not None or any(map(decode.has_image_suffix, row))
        for row in rows
    )
