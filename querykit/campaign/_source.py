"""The user's own table or folder, which a campaign remembers and reads again at every opening."""

import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from querykit._inputs.digests import digest_rows
from querykit.campaign._file import CLASSIFY, REGRESS, transaction
from querykit.campaign._pool import Pool
from querykit.campaign.connectors._csv import Column
from querykit.datasets._formats import CSV, FOLDER, NPZ, check_options, existing, format_of
from querykit.datasets._header import fold
from querykit.datasets._label_column import typed_cells
from querykit.datasets._labels import INTEGER
from querykit.datasets._options import Options
from querykit.datasets._raw import (
    LABEL_NAMES,
    choose_columns,
    fingerprint,
    ids_of,
    read_photos,
    rows_of,
)
from querykit.datasets._sheet import read_sheet
from querykit.embeddings import _image, _text

TFIDF, TABLE = "tfidf", "table"
#: The settings that decide what a row is.
_OF_COLUMNS = ("text", "id", "drop", "categorical", "label")
OF_FORMAT = ("separator", "encoding", "skip_lines", "quoted", "sheet")
_PLAIN_NUMBER = re.compile(r"-?(?=.{1,15}$)(0|[1-9][0-9]*)(\.0|\.[0-9]*[1-9])?")
_NAMES_SHOWN = 6


class Source:
    """The rows of a table or a folder under lasting ids.

    `stored` are the settings in the campaign's file at `home`, and `given` are the user's, which
    go before them. Without a `home`, the rows are new ones to predict.
    """

    def __init__(
        self,
        data: Any,
        home: Path | None,
        stored: dict[str, Any],
        given: dict[str, Any],
        *,
        is_quiet: bool = False,
        is_search: bool = False,
    ) -> None:
        self.path = existing("data", data).resolve()
        self.form = format_of(self.path)
        if self.form == NPZ:
            raise ValueError(f"{self.path} holds arrays. Pass those to Campaign in Python.")
        known, asked = _stored_rows(home) if home and stored else ({}, set())
        former = stored.get("options", {})
        if self.form != stored.get("form") or home is None:
            # Another file, or the same table in another format.
            former = {key: value for key, value in former.items() if key not in OF_FORMAT}
        own = {key: given.pop(key, None) or stored.get(key) for key in ("features", "show")}
        self.settings: dict[str, Any] = (
            stored | own | {"form": self.form, "options": former | given}
        )
        self._options = Options(**former | given, is_raw=True)
        check_options(self.form, self._options)
        if self.form == FOLDER:
            self._read_folder(known, is_quiet)
        else:
            changes = [given.get(key) not in (None, former.get(key)) for key in _OF_COLUMNS]
            changes.append((own["features"] == TABLE) != (stored.get("features") == TABLE))
            self._read_table(not stored or any(changes), home is not None)
            if home is not None:
                self._check_extra_columns(given.get("label"), own["show"] != stored.get("show"))
            if "encoding" in former and "encoding" not in given:
                self._check_encoding(known, former["encoding"])
        #: Whether what the file knows of the rows is void, since other columns were chosen.
        self.starts_over = bool(stored) and self.settings["columns"] != stored["columns"]
        self.starts_over &= home is None or not self._has_rows_of(known)
        if self.starts_over and (asked or home is None):
            raise ValueError(
                f"{home} was started on other columns or another kind of data. Its labels belong "
                "to those texts and ids, which can no longer change. Leave these settings out, or "
                'name a new file with out="FILE".'
            )
        known = {} if self.starts_over else known
        if home is not None:
            self._check_same_data(home, stored, known)
            self.settings["path"] = relative(self.path, home)
        self.settings["features"] = self._checked_features(own["features"], is_search)
        ids = self._ids or _numbered(self._fingerprints.tolist(), known, asked)
        self.pool = Pool(self.X, ids, self._fingerprints)
        self.pool.is_numbered = self._ids is None

    @property
    def is_text(self) -> bool:
        return bool(self.settings["columns"]["text"])

    def _read_folder(self, known: dict[Any, int], is_quiet: bool) -> None:
        photos = read_photos(self.path, set(known.values()), is_quiet=is_quiet)
        self.X: Any = [str(file) for file in photos]
        names = [file.relative_to(self.path).as_posix() for file in photos]
        self._ids: list[str] | None = list(map(_as_id, names))
        self._fingerprints = np.array(list(photos.values()), np.uint64)
        self.settings["columns"] = {"id": None, "text": [], "kinds": {}}

    def _read_table(self, is_open: bool, is_pool: bool) -> None:
        options, settings = self._options, self.settings
        names = [*options.text, *filter(None, [options.id, options.label])]
        names = names if is_open else [*settings["columns"]["text"], *settings["columns"]["kinds"]]
        self.sheet = sheet = read_sheet(self.path, names[:1], options)
        if is_open:
            if options.label and not self._has_column(options.label):
                options = replace(options, label=None)
            wants_text = settings["features"] and settings["features"] != TABLE
            settings["columns"] = choose_columns(sheet, options, wants_text=wants_text)
        for name in [*settings["columns"]["text"], *settings["columns"]["kinds"]]:
            if not self._has_column(name):
                raise ValueError(
                    f"{self.path} has no column {name!r}, which the model learns from. It has "
                    f"{_listed(list(sheet.cells.columns))}. Give the column that name."
                )
        self.X = rows_of(sheet, settings["columns"], options)
        column = settings["columns"]["id"] if is_pool else None
        self._ids = None if column is None else list(map(_as_id, ids_of(sheet, column)))
        self._fingerprints = (
            np.array([fingerprint(" ".join(text.split()).encode()) for text in self.X], np.uint64)
            if self.is_text
            else digest_rows(self.X)
        )

    def _has_column(self, name: str) -> bool:
        return fold(name) in map(fold, self.sheet.cells.columns)

    def _check_extra_columns(self, label: str | None, is_show_given: bool) -> None:
        """Refuse a column to show or of labels that is lacking, unless it was deleted since."""
        if not is_show_given:
            self.settings["show"] = list(filter(self._has_column, _as_names(self.settings["show"])))
        self.shown([])
        if label is not None:
            self.sheet.find(label, "label")

    def _check_encoding(self, known: dict[Any, int], encoding: str) -> None:
        """Refuse a file of which just the rows with accents have changed."""
        lines = pd.DataFrame(self.X).itertuples(index=False)
        is_plain = np.array(["".join(map(str, cells)).isascii() for cells in lines])
        stored = np.array(list(known.values()), np.uint64)
        is_known = np.isin(self._fingerprints, stored)
        has_lost = not np.isin(stored, self._fingerprints).all()
        if has_lost and not is_plain.all() and not is_known[~is_plain].any():
            raise ValueError(
                f"Every row with accents has changed in {self.path}, which was read as {encoding}. "
                'Say which encoding it has now, as in: querykit init DATA encoding="utf-8"'
            )

    def _has_rows_of(self, known: dict[Any, int]) -> bool:
        """Tell whether most rows are as they were, as when a column was only renamed."""
        now = self._fingerprints.tolist()
        if self._ids is not None:
            n_same = len(known.items() & set(zip(self._ids, now, strict=True)))
        else:
            present = set(now)
            n_same = sum(isinstance(id_, int) and each in present for id_, each in known.items())
        return 2 * n_same > len(known)

    def _check_same_data(self, home: Path, stored: dict[str, Any], known: dict[Any, int]) -> None:
        if not known or relative(self.path, home) == stored["path"]:
            return
        if 2 * np.isin(np.array(list(known.values()), np.uint64), self._fingerprints).mean() < 1:
            raise ValueError(
                f"{home} belongs to {stored['path']}, most of whose rows are not in {self.path}. "
                'Name another campaign file with out="FILE".'
            )

    def _checked_features(self, features: Any, is_search: bool) -> str:
        if self.is_text and features != TABLE:
            return str(features or (TFIDF if is_search else _text.model_for(list(self.X))))
        if self.form == FOLDER and features not in (TABLE, TFIDF):
            return str(features or _image.DEFAULT)
        if self.form == FOLDER or self.is_text:
            kind = "texts" if self.is_text else "photos"
            raise ValueError(f'features="{features}" does not apply to {kind}. Leave it out.')
        return TABLE

    def shown(self, rows: list[int], names: Any = None) -> list[Column]:
        """Return what a labeller sees of some rows of a table."""
        columns = self.settings["columns"]
        default = [*columns["text"], *columns["kinds"], *_as_names(self.settings["show"])]
        names = _as_names(names) or default
        found = dict.fromkeys(self.sheet.find(name, "to show") for name in names)
        return [(name, self._cells(name, rows, as_numbers=True)) for name in found]

    def columns(self, *, as_numbers: bool) -> list[Column]:
        """Return all rows as the user has them."""
        if self.form == FOLDER:
            return [("id", self.pool.ids[: len(self.pool)].tolist())]
        return [(name, self._cells(name, slice(None), as_numbers)) for name in self.sheet.cells]

    def _cells(self, name: str, rows: Any, as_numbers: bool) -> list[Any]:
        """Return a column. With `as_numbers`, one that a CSV file has only numbers in is those."""
        column = self.sheet.cells[name].iloc[rows]
        cells: list[Any] = column.astype(object).where(column.notna(), None).tolist()
        if column.dtype == np.float32:
            return [cell if cell is None else float(str(np.float32(cell))) for cell in cells]
        is_name = name in [self.settings["columns"]["id"], *self.settings["columns"]["text"]]
        if not as_numbers or is_name or self.form != CSV or self.sheet.points_may_group:
            return cells
        if not all(_PLAIN_NUMBER.fullmatch(cell) for cell in cells if cell):
            return cells
        return [(float(cell) if "." in cell else int(cell)) if cell else None for cell in cells]

    @property
    def options(self) -> Options:
        return self._options

    @property
    def label_column(self) -> str | None:
        label = self._options.label
        return self.sheet.find(label, "label") if label and self._has_column(label) else None

    def column_like_labels(self, classes: list[Any]) -> str | None:
        """Return a column that seems to hold labels, if none was named."""
        if self.form == FOLDER or self._options.label:
            return None
        columns, names = self.settings["columns"], {fold(str(each)) for each in classes}
        for name in self.sheet.cells.columns.difference([*columns["text"], columns["id"]], False):
            cells = set() if self.sheet.is_nested(name) else set(self.sheet.text(name).unique())
            # A full column of 0 and 1 is more likely a feature.
            is_apart = "" in cells or name not in columns["kinds"]
            words = set(map(fold, cells - {""}))
            if words and (fold(name) in LABEL_NAMES or (is_apart and words <= names)):
                return str(name)
        return None

    def mostly_empty_columns(self) -> list[str]:
        """Return the features of numbers that at most half of the rows have."""
        kinds = self.settings["columns"]["kinds"]
        numbers = (name for name, kind in kinds.items() if kind == "number")
        return [name for name in numbers if self.X[name].isna().mean() >= 1 / 2]

    @property
    def has_decimal_commas(self) -> bool:
        if self.form != CSV or not self.sheet.points_may_group:
            return False
        columns = (cells for _, cells in self.sheet.cells.head(1000).items())
        return any(cells.str.fullmatch(r"-?[0-9.]+,[0-9]+").any() for cells in columns)

    def label_cells(self, task: str = CLASSIFY) -> pd.Series:
        """Return the filled cells of the label column, by their rows."""
        column = str(self.label_column)
        cells = self.sheet.text(column) if task == CLASSIFY else typed_cells(self.sheet, column)
        cells = cells.reset_index(drop=True)
        is_used = ~cells.isin(["", *self._options.missing])
        for name in (name for name in self.sheet.cells if fold(name) == "label_source"):
            # A finished table, of which a model has labelled the rest.
            is_used &= (self.sheet.text(name) != "model").to_numpy()
        cells = cells[is_used]
        if task != REGRESS and cells.str.fullmatch(INTEGER.pattern).all():
            return cells.str.replace(r"\..*", "", regex=True)
        return cells

    def __str__(self) -> str:
        columns, n, features = self.settings["columns"], len(self.pool), self.settings["features"]
        if self.form == FOLDER:
            return f"{n:,} photos in {self.path.name}, compared by {features}"
        used = columns["text"] or list(columns["kinds"])
        what = f"the column{'s' * (len(used) > 1)} {_listed(used)} of {self.path.name}"
        ids = f"named by {columns['id']!r}" if columns["id"] else "numbered from 0"
        if self.is_text:
            empty = f" ({n_empty:,} empty)" if (n_empty := (self.X == "").sum()) else ""
            return f"{n:,} texts{empty} from {what}, compared by {features}, {ids}"
        rest = [name for name in self.sheet.cells if name not in (*used, columns["id"], "")]
        unused = f", not by {_listed(rest)}" if rest else ""
        return f"{n:,} rows, compared by {what}{unused}, {ids}"


def open_source(home: Path, stored: dict[str, Any], given: dict[str, Any]) -> Source:
    """Read the data of an existing campaign."""
    if not stored:
        raise ValueError(f"The start of {home} was interrupted. Name its data, and start again.")
    places = [home.parent / stored["path"], home.with_name(Path(stored["path"]).name)]
    for path in (path for path in places if path.exists()):
        return Source(path, home, stored, given, is_quiet=True)
    raise FileNotFoundError(
        f"{home} labels {os.path.normpath(places[0])}, which is not there. Put it beside the "
        f"campaign file, or name its new place with: querykit init DATA --out {home.name}"
    )


def relative(path: Path, home: Path) -> str:
    """Return a path as the campaign's file holds it, so that both can be moved together."""
    try:
        return Path(os.path.relpath(path, home.parent)).as_posix()
    except ValueError:
        # On another drive.
        return path.as_posix()


def _as_names(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _stored_rows(home: Path) -> tuple[dict[Any, int], set[Any]]:
    """Return the fingerprint of every id in the file, and the ids that have events."""
    with transaction(home) as file:
        blocks = (zip(ids, digests.tolist(), strict=True) for ids, digests in file.pool())
        return {id_: digest for block in blocks for id_, digest in block}, file.ids_with_events()


def _numbered(fingerprints: list[int], known: dict[Any, int], asked: set[Any]) -> list[int]:
    """Give rows the numbers that rows of their content had, and the others the next numbers."""
    stored, places = defaultdict(list), defaultdict(list)
    for id_, each in known.items():
        stored[each].append(id_)
    for row, each in enumerate(fingerprints):
        places[each].append(row)
    ids = np.full(len(fingerprints), -1)
    for each, rows in places.items():
        # If copies were deleted, those that remain are the ones that people have worked on.
        kept = sorted(sorted(stored[each], key=lambda id_: id_ not in asked)[: len(rows)])
        ids[rows[: len(kept)]] = kept
    ids[ids < 0] = max(known, default=-1) + 1 + np.arange(np.sum(ids < 0))
    return ids.tolist()  # type: ignore[no-any-return]


def _as_id(name: str) -> str:
    """Return a name in one form on every system, with what is not printable written out."""
    name = unicodedata.normalize("NFC", name).strip()
    if name.isprintable():
        return name
    kept = (c.isprintable() or unicodedata.category(c) == "Zs" for c in name)
    return "".join(c if keep else ascii(c)[1:-1] for c, keep in zip(name, kept, strict=True))


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more
