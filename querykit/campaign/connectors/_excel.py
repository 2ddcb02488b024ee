"""Write columns as an .xlsx file, in which text is never taken for a formula or a link."""

import io
import math
from collections.abc import Sequence
from datetime import date, datetime
from numbers import Real
from typing import Any

import numpy as np
from xlsxwriter import Workbook

from querykit.campaign.connectors._csv import Column, text_of
from querykit.datasets._cells import DIGITS

LONGEST_CELL = 32_767
THUMBNAIL = 200
_NARROWEST, _WIDEST = 10, 80


def excel_bytes(
    columns: list[Column],
    *,
    label: int | None = None,
    choices: Sequence[str] = (),
    hint: str | None = None,
    photos: Sequence[bytes] = (),
) -> bytes:
    """Return the file. The column at `label` gets a drop-down, and `photos` fill the second.

    With a `hint`, which a selected cell shows, that column takes any text.
    """
    with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet("rows")
        top = {"valign": "top"}
        styles = {
            # The format "@" keeps what is typed there as text.
            str: book.add_format(top | {"num_format": "@", "text_wrap": label is not None}),
            # Excel before 2010 shows long text in that format as ####.
            "long": book.add_format(top | {"text_wrap": label is not None}),
            float: book.add_format(top),
            date: book.add_format(top | {"num_format": "yyyy-mm-dd"}),
            datetime: book.add_format(top | {"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        to_fill = book.add_format(top | {"num_format": "@", "bg_color": "#FFF8DC", "border": 4})
        bold = book.add_format({"bold": True, "bottom": 1})
        for place, (name, cells) in enumerate(columns):
            _write(sheet, 0, place, name, {str: bold, "long": bold})
            own = styles | {str: to_fill} if place == label else styles
            for row, value in enumerate(cells, 1):
                if len(text_of(value)) > LONGEST_CELL:
                    raise ValueError(
                        f"Row {row} of the column {name!r} has over {LONGEST_CELL:,} characters, "
                        "which is Excel's limit for a cell. Write a .csv file instead."
                    )
                _write(sheet, row, place, value, own)
            texts = [name, *map(text_of, cells[:1000]), *(choices if place == label else ())]
            if hint and choices and place == label:
                texts.append("; ".join(sorted(choices, key=len)[-3:]))
            sheet.set_column(place, place, min(max(_NARROWEST, *map(len, texts)) + 3, _WIDEST))
        sheet.freeze_panes(1, 0)
        rule: dict[str, Any] = {"validate": "any", "input_message": hint} if hint else {}
        if choices and columns[0][1]:
            # A list in the rule itself could hold no commas, and only 255 characters.
            listed = book.add_worksheet("classes")
            listed.hide()
            for row, choice in enumerate(choices):
                _write(listed, row, 0, choice, styles)
            source = f"=classes!$A$1:$A${len(choices)}"
            rule |= {"validate": "list", "source": source, "show_error": not hint}
        if rule and columns[0][1]:
            sheet.data_validation(1, label, len(columns[0][1]), label, rule)
        for row, photo in enumerate(photos, 1):
            sheet.set_column_pixels(1, 1, THUMBNAIL + 8)
            sheet.set_row_pixels(row, THUMBNAIL + 8)
            # Inside its cell and tied to it, so that it follows the row in a sort.
            where = {"x_offset": 4, "y_offset": 4, "object_position": 1}
            sheet.insert_image(row, 1, "photo.jpg", where | {"image_data": io.BytesIO(photo)})
    return content.getvalue()


def _write(sheet: Any, row: int, place: int, value: Any, styles: dict[Any, Any]) -> None:
    text = text_of(value).encode(errors="replace").decode()
    if not text:
        sheet.write_blank(row, place, None, styles[str])
    elif isinstance(value, bool | np.bool_):
        sheet.write_boolean(row, place, bool(value), styles[float])
    elif isinstance(value, Real) and math.isfinite(value) and not _is_too_long(text):
        sheet.write_number(row, place, float(text), styles[float])
    elif isinstance(value, date) and value.year > 1900 and not getattr(value, "tzinfo", None):
        kind = datetime if isinstance(value, datetime) else date
        sheet.write_datetime(row, place, value, styles[kind])
    elif text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for XML of its own, and leave it unescaped.
        sheet.write_rich_string(row, place, text[0], text[1], text[2:], styles["long"])
    else:
        sheet.write_string(row, place, text, styles[str if len(text) < 256 else "long"])


def _is_too_long(number: str) -> bool:
    return number.lstrip("-").isdigit() and len(number.lstrip("-")) > DIGITS
