"""A table's columns, sorted into labels, ids and features."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from querykit._inputs.errors import nearest
from querykit._inputs.types import Array
from querykit.datasets._columns import Kind, infer_kind, read_column
from querykit.datasets._dataset import Dataset, from_splits
from querykit.datasets._header import fold
from querykit.datasets._label_cells import NONE, sets_in
from querykit.datasets._label_column import number_column, typed_cells
from querykit.datasets._labels import read_label_sets, read_labels
from querykit.datasets._options import Options
from querykit.datasets._sheet import Sheet, read_sheet

# "Unnamed: 0" is what a nameless first column is called after a trip through pandas.
_ID_NAME = re.compile(r"|id|unnamed: 0(\.[0-9]+)*|__index_level_0__")
_MARKS = dict.fromkeys(["0", "0.0", "false", "no"], 0) | dict.fromkeys(
    ["1", "1.0", "true", "yes"], 1
)


def load_table(
    paths: Sequence[Path], options: Options, target: str, labels: Sequence[str]
) -> Dataset:
    """Load a training table, and a test table if there is a second path.

    `labels` are the columns to predict. Several of them each hold numbers, or 0 and 1.
    """
    sheets = [read_sheet(path, labels[:1], options) for path in paths]
    if not labels:
        hint = nearest("label", filter(None, sheets[0].cells.columns))
        raise ValueError(f'Name the column of {paths[0]} to predict, with label="...".{hint}')
    if len({sheets[0].find(label, "label") for label in labels}) < len(labels):
        raise ValueError(f"label names a column twice: {list(labels)}. List each once.")
    for label in labels:
        sheets = [_labeled_rows(sheet, label, options, target) for sheet in sheets]
    train = sheets[0]
    roles = roles_of(train, options, labels)
    y, names = _targets(sheets, labels, options, target)
    X = _features(sheets, roles, options)
    id_column = next((column for column, role in roles.items() if role == "id"), None)
    ids = None if id_column is None else np.array(train.text(id_column).tolist())
    return from_splits(train.path.stem, X, y, ids, target=target, label_names=names)


def _labeled_rows(sheet: Sheet, label: str, options: Options, target: str) -> Sheet:
    column = sheet.find(label, "label")
    if target == "multilabel" and sheet.is_nested(column):
        sheet = replace(sheet, cells=sheet.cells.assign(**{column: typed_cells(sheet, column)}))
    labels = sheet.text(column)
    absent = labels.isin(["", *options.missing])
    if target == "regression":
        absent = _numbers(sheet, label, options).isna()
    if absent.all():
        sheet.refuse(labels, "there is no label in any row", "Use a table with known labels.")
    if absent.any() and not options.drop_unlabeled:
        sheet.refuse(
            labels[absent],
            "marks a missing label" if labels[absent].iloc[0] else "the label is missing",
            "Fill it in, delete the row if it holds units or totals, or set drop_unlabeled to "
            "true to leave such rows out."
            + f" If no label applies, write {NONE} among names, and 0 in a column of 0 and 1."
            * (target == "multilabel"),
        )
    return replace(sheet, cells=sheet.cells[~absent])


def _targets(
    sheets: Sequence[Sheet], labels: Sequence[str], options: Options, target: str
) -> tuple[list[Array], Array | None]:
    """Return each table's y, and the names of its columns if it has any."""
    path, exact = sheets[0].path, options.exact_labels
    if len(labels) > 1:
        read = _numbers if target == "regression" else _zero_or_one
        y = [np.column_stack([read(each, name, options) for name in labels]) for each in sheets]
        return y, np.array([sheets[0].find(name, "label") for name in labels])
    if target == "regression":
        return [np.array(_numbers(sheet, labels[0], options)) for sheet in sheets], None
    cells = [sheet.text(sheet.find(labels[0], "label")).tolist() for sheet in sheets]
    if target == "classification":
        return read_labels(cells, path, exact=exact), None
    names = sets_in((cell for each in cells for cell in each), exact=exact)
    sets = [[set(names[cell]) for cell in each] for each in cells]
    return read_label_sets(sets, path, exact=exact)


def _numbers(sheet: Sheet, label: str, options: Options) -> pd.Series:
    return number_column(sheet, sheet.find(label, "label"), options)


def _zero_or_one(sheet: Sheet, label: str, options: Options) -> pd.Series:
    cells = sheet.text(sheet.find(label, "label"))
    values = cells.str.lower().astype(object).map(_MARKS)
    if values.isna().any():
        remedy = "Write 1 where the label applies and 0 where it does not."
        sheet.refuse(cells[values.isna()], "is not 0 or 1", remedy)
    return values.astype(np.int8)


def roles_of(sheet: Sheet, options: Options, labels: Sequence[str] = ()) -> dict[str, str]:
    """Map each column that is not left to inference to the keyword that covers it."""
    roles: dict[str, str] = {}
    for role in ("label", "id", "text", "categorical", "drop"):
        given = labels if role == "label" and labels else getattr(options, role)
        for name in [given] if isinstance(given, str) else given or ():
            if (other := roles.setdefault(sheet.find(name, role), role)) != role:
                raise ValueError(f"Column {name!r} is given as {other} and as {role}. Keep one.")
    # A column called "id" says more about a row than its position does.
    for column in sorted(sheet.cells.columns, key=lambda name: fold(name) != "id"):
        if _ID_NAME.fullmatch(fold(column)) or column in sheet.index:
            roles.setdefault(column, "id")
    return roles


def _features(
    sheets: Sequence[Sheet], roles: dict[str, str], options: Options
) -> list[pd.DataFrame]:
    train = sheets[0]
    told: dict[str, Kind] = {"text": "text", "categorical": "category"}
    features = {}
    for column in train.cells.columns:
        if column not in roles or roles[column] in told:
            kind = told[roles[column]] if column in roles else infer_kind(train, column, options)
            role = f"a feature of {train.path.name}"
            sources = [(sheet, sheet.find(column, role)) for sheet in sheets]
            features[column] = read_column(sources, kind, options)
    if not features:
        raise ValueError(
            f"{train.path} has no column to learn from besides the label, the id and those "
            "dropped. Add one, or check separator and drop."
        )
    return [
        pd.DataFrame({name: parts[i] for name, parts in features.items()}).reset_index(drop=True)
        for i in range(len(sheets))
    ]
