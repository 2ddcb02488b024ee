"""The finished table: the user's rows with a person's label or the model's."""

import io
import json
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from querykit._inputs.blocks import progress_bar
from querykit._inputs.errors import needs_extra
from querykit._inputs.types import Rows
from querykit.campaign._file import MULTILABEL, REGRESS
from querykit.campaign._import import LABEL, LABEL_SOURCE
from querykit.campaign._predicting import predict_rows
from querykit.campaign._values import answer_text
from querykit.campaign._votes import Votes
from querykit.campaign.connectors._csv import Column, csv_bytes, text_of
from querykit.datasets._formats import CSV, EXCEL, FORMATS, JSON_LINES, NPZ, RIS
from querykit.datasets._header import fold
from querykit.datasets._label_cells import NONE
from querykit.datasets._numbers import number_text
from querykit.datasets._writing import writing

CONFIDENCE, UNCERTAINTY = "confidence", "uncertainty"
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com[0-9]|lpt[0-9])(\..*)?")


def predictions(
    learner: Any, X: Rows, ids: Any, known: dict[int, tuple[Any, Votes]], task: str
) -> Any:
    """Return the three columns. `known` has people's labels by row, with their votes."""
    labels, figures = np.full(len(ids), None), np.full(len(ids), np.nan)
    is_known = np.zeros(len(ids), dtype=bool)
    for row, (label, votes) in known.items():
        labels[row], is_known[row], answers = label, True, list(votes.standing.values()) or [label]
        if task != REGRESS:
            figures[row] = answers.count(label) / len(answers)
        elif answers[1:]:
            figures[row] = np.std(answers, ddof=1)
    rest = np.flatnonzero(~is_known)
    labels[rest], figures[rest] = predict_rows(learner, X, rest, task)
    columns = {
        LABEL: labels.tolist(),
        LABEL_SOURCE: np.where(is_known, "person", "model"),
        UNCERTAINTY if task == REGRESS else CONFIDENCE: figures,
    }
    return pd.DataFrame(columns, pd.Index(ids, name="id"))


def format_for(path: Path) -> str:
    form = FORMATS.get(path.suffix.lower(), NPZ)
    if form in (NPZ, RIS) or path.suffix.lower() == ".xlsm":
        raise ValueError(f"{path} must end in .csv, .tsv, .xlsx, .parquet or .jsonl.")
    return form


def table_bytes(
    path: Path, own: list[Column], results: Any, task: str, separator: str, has_decimal_commas: bool
) -> bytes:
    """Return the user's columns and the three of `results`, in the format that `path` names."""
    names, columns = [name for name, _ in own], []
    for name, cells in own:
        if fold(name) in results:
            while name in names:
                name += " (original)"
        columns.append((name, cells))
    form = format_for(path)
    added = {name: cells.tolist() for name, cells in results.round({CONFIDENCE: 4}).items()}
    if task == REGRESS:
        added[UNCERTAINTY] = [float(f"{each:.4g}") for each in added[UNCERTAINTY]]
    elif task == MULTILABEL:
        is_flat = form in (CSV, EXCEL)
        added[LABEL] = [answer_text(a, task) if is_flat else sorted(a) for a in added[LABEL]]
    if form == CSV and has_decimal_commas:
        if task == REGRESS:
            added[LABEL] = [number_text(each, ",") for each in added[LABEL]]
        last = results.columns[-1]
        added[last] = [text_of(each).replace(".", ",") for each in added[last]]
    columns += added.items()
    if form in (CSV, EXCEL):
        columns = [(name, list(map(_flat, cells))) for name, cells in columns]
    if form == CSV:
        is_tabbed = path.suffix.lower() in (".tsv", ".tab")
        return csv_bytes(columns, "\t" if is_tabbed else separator, is_final=True)
    if form == EXCEL:
        with needs_extra("cli", "Writing an Excel file"):
            from querykit.campaign.connectors._excel import excel_bytes
        return excel_bytes(columns)
    if form == JSON_LINES:
        rows = zip(*(cells for _, cells in columns), strict=True)
        records = (
            {
                name: None if cell != cell else cell
                for (name, _), cell in zip(columns, row, strict=True)
            }
            for row in ([_listed(cell) for cell in row] for row in rows)
        )
        lines = (json.dumps(each, ensure_ascii=False, default=_as_json) + "\n" for each in records)
        return "".join(lines).encode()
    with needs_extra("cli", "Writing a Parquet file"):
        import pyarrow as pa
        import pyarrow.parquet as pq
    arrays = {}
    for name, cells in columns:
        try:
            arrays[name] = pa.array(cells, from_pandas=True)
            if pa.types.is_nested(arrays[name].type):
                # Parquet has no empty records.
                pq.write_table(pa.table({name: arrays[name][:0]}), io.BytesIO())
        except (pa.ArrowException, OverflowError):
            # A column of a spreadsheet may mix numbers and text.
            arrays[name] = pa.array([text_of(_flat(cell)) or None for cell in cells])
    pq.write_table(pa.table(arrays), content := io.BytesIO())
    return content.getvalue()


def _flat(cell: Any) -> Any:
    """Return a list or a record as JSON."""
    if not isinstance(cell, dict | list | np.ndarray):
        return cell
    return json.dumps(cell, ensure_ascii=False, default=_as_json)


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _listed(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def copy_photos(photos: list[str], root: Path, labels: list[Any], folder: Path) -> None:
    """Copy each photo under `root` into the folder of each of its labels, at its path there."""
    each = ((label or [NONE]) if isinstance(label, frozenset) else [label] for label in labels)
    copies = [(photo, label) for photo, own in zip(photos, each, strict=True) for label in own]
    names: dict[Any, str] = {}
    for label in sorted({label for _, label in copies}, key=str):
        name = re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$', "_", str(label)[:60])
        name = "_" + name if _RESERVED.fullmatch(name) else name
        # Some systems ignore the case of a name.
        while name.casefold() in map(str.casefold, names.values()):
            name += "_"
        names[label] = name
    with writing(folder, is_folder=True), progress_bar("Copying", len(copies), None) as advance:
        for photo, label in copies:
            copy = folder / names[label] / Path(photo).relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(photo, copy)
            advance(1)
