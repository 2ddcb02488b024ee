"""Lay out questions as the columns of a spreadsheet."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from querykit._inputs.errors import logger, nearest, needs_extra
from querykit._inputs.rows import column_names, indexable, is_tensor, n_rows, take, to_numpy
from querykit._inputs.types import Indices, Rows
from querykit.campaign._classes import Classes
from querykit.campaign._event_log import EventLog
from querykit.campaign._file import CLASSIFY, INSTEAD, MULTILABEL, OVERLAP, REGRESS, REVIEW, Event
from querykit.campaign._import import CHECK, COLUMNS, GUESS, ID, LABEL, LABEL_SOURCE
from querykit.campaign._pool import Pool, check_order, index_of
from querykit.campaign._values import SKIP, answer_text
from querykit.campaign._votes import Votes
from querykit.campaign.connectors._csv import Column, text_of
from querykit.datasets._header import fold
from querykit.datasets._label_cells import NONE
from querykit.learners import Question

SUGGESTION = "suggestion"
#: What a labeller is told of the label column.
HOW_TO_FILL = {
    MULTILABEL: f"Write every class that applies, with ; between them, or {NONE} if none does.",
    REGRESS: "Write one number without a unit, such as 3.5 or 3,5.",
}
_MOST_UNNAMED_COLUMNS = 50
#: Excel's limit for a cell is 32,767.
_LONGEST_TEXT = 32_000


def lines_for(
    log: EventLog, rows: list[int], by: str | None, *, for_correction: bool
) -> tuple[dict[int, Event], list[Event]]:
    """Return the event whose code each row goes out with, and those of them that are new."""
    lines, new = {}, []
    # A row that two people await is for the one whose other rows are in the sheet.
    people = {
        log.asked_of(row) if row in log.pending else log.second_person[row]
        for row in rows
        if (row in log.pending) != (row in log.overlaps)
    }
    sharer = by or (people.pop() if len(people) == 1 else None)
    for row in rows:
        votes = log.votes.get(question := Question(row))
        if row in log.overlaps and not for_correction:
            # A code for each copy, which tells the two people apart.
            new.append(log.event("show", question, person=sharer, purpose=OVERLAP))
            lines[row] = new[-1]
        elif row in log.pending and not for_correction:
            lines[row] = log.checks[log.code_of[row]].event
            if by not in (None, log.asked_of(row)):
                new.append(log.event("show", log.pending[row], person=by, purpose=INSTEAD))
                lines[row] = new[-1]
        elif row in log.reviews and not for_correction:
            lines[row] = log.checks[log.reviews[row]].event
            if by not in (None, lines[row].person):
                new.append(log.event("show", question, person=by, purpose=REVIEW))
                lines[row] = new[-1]
        elif votes is not None and row < len(log.pool):
            label = None if votes.is_conflict else votes.answer
            new.append(log.event("show", question, answer=label, person=by))
            lines[row] = new[-1]
    return lines, new


def table_of(
    log: EventLog,
    lines: dict[int, Event],
    shown: list[Column],
    suggestions: list[Any],
    decimal: str,
    *,
    with_guesses: bool,
) -> list[Column]:
    """Return the columns of a sheet."""

    def cell(answer: Any) -> Any:
        is_plain = answer is None or log.task == CLASSIFY
        return answer if is_plain else answer_text(answer, log.task, decimal)

    events = list(lines.values())
    answers = [_answers_shown(log.votes_on(Question(r)), e, cell) for r, e in lines.items()]
    if any(each is not None for each in suggestions):
        shown = [*shown, (SUGGESTION, list(map(cell, suggestions)))]
    taken = (*COLUMNS, LABEL_SOURCE)
    return [
        (ID, [event.id for event in events]),
        *(
            (f"{name} (shown)" if fold(name) in taken else name, list(map(_shortened, cells)))
            for name, cells in shown
        ),
        *([("answers", answers)] if any(answers) else []),
        *([(GUESS, [event.guess for event in events])] if with_guesses else []),
        (LABEL, [cell(event.answer) for event in events]),
        (CHECK, [event.code for event in events]),
    ]


def _answers_shown(votes: Votes, event: Event, cell: Callable[[Any], Any]) -> str | None:
    """Return the answers so far, for a line on which they are to be settled or reviewed."""
    if votes.is_conflict and event.purpose in (None, REVIEW):
        said = (f"{who or 'unnamed'}: {cell(what)}" for who, what in votes.standing.items())
        return (" / " if votes.task == MULTILABEL else "; ").join(said)
    return str(cell(votes.answer)) if event.purpose == REVIEW else None


def excel_sheet(
    table: list[Column], classes: Classes, photos: list[str], *, with_guesses: bool
) -> bytes:
    """Return a sheet as an .xlsx file, in which ids and labels are text."""
    with needs_extra("cli", "Writing an Excel file"):
        from querykit.campaign.connectors._excel import THUMBNAIL, excel_bytes
        from querykit.datasets._photos import as_jpeg, thumbnail
    columns = [
        (name, list(map(text_of, cells)) if name in COLUMNS else cells) for name, cells in table
    ]
    if photos:
        columns.insert(1, ("photo", [None] * len(photos)))
    small = [as_jpeg(thumbnail(Path(photo), THUMBNAIL, THUMBNAIL)) for photo in photos]
    choices = [*map(str, classes.labels), *["yes", "no"] * with_guesses, SKIP]
    if classes.task == MULTILABEL:
        choices = [*(answer_text([name], MULTILABEL) for name in classes.labels), NONE, SKIP]
    return excel_bytes(
        columns,
        label=len(columns) - 2,
        choices=list(dict.fromkeys(choices)) * classes.declared,
        hint=HOW_TO_FILL.get(classes.task),
        photos=small,
    )


def shown_columns(pool: Pool, rows: list[int], show: Any) -> list[Column]:
    """Return what a labeller sees of some rows."""
    return _shown(pool, np.array(rows, np.intp), show) if rows else []


def _shortened(value: Any) -> Any:
    return value if len(text := str(value)) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


def _shown(pool: Pool, rows: Indices, show: Any) -> list[Column]:
    X = pool.X
    if show is None:
        columns = _columns(take(X, rows), None)
        if not columns:
            logger.warning("These rows fit no spreadsheet, so only their ids go out. Set show=.")
        return columns
    is_short_list = isinstance(show, list | tuple) and len(show) != n_rows(X)
    names, wanted = column_names(X) or [], [show] if isinstance(show, str) else show
    if isinstance(wanted, list | tuple) and all(np.isscalar(n) and n in names for n in wanted):
        by_name = dict(_columns(take(X, rows), None))
        return [(str(name), by_name[str(name)]) for name in wanted if str(name) in by_name]
    if names and (isinstance(show, str) or is_short_list):
        unknown = next(name for name in wanted if not (np.isscalar(name) and name in names))
        raise ValueError(
            f"The pool has no column {unknown!r}.{nearest(unknown, names)} show takes names of "
            "columns, or one entry for each row of the pool."
        )
    if isinstance(show, str) or n_rows(show := indexable(show)) != n_rows(X):
        raise ValueError(
            f"show must have an entry for each of the pool's {n_rows(X)} rows, in its order, since "
            "it names none of its columns."
        )
    for part in show.values() if isinstance(show, Mapping) else [show]:
        for keys in [pool.index, pool.ids[: len(pool)]] if pool.has_text_ids else [pool.index]:
            check_order(index_of(part), keys, "show", "the pool", strict=True)
    if not (columns := _columns(take(show, rows), None)):
        raise ValueError("show must hold text or a few numbers for each row, such as file names.")
    return columns


def _columns(rows: Rows, name: str | None) -> list[Column]:
    """Return the rows as named columns, leaving out what a person could not read."""
    if sparse.issparse(rows):
        return []
    if isinstance(rows, Mapping):
        return [column for key, part in rows.items() for column in _columns(part, str(key))]
    if hasattr(rows, "columns"):
        names = column_names(rows) or ()
        pairs = rows.items() if hasattr(rows, "iloc") else ((n, rows[n]) for n in names)
        return [column for key, part in pairs for column in _columns(part, str(key))]
    if is_tensor(rows := indexable(rows)):
        rows = to_numpy(rows.float() if rows.is_floating_point() and rows.itemsize < 4 else rows)
    shape: tuple[int, ...] = getattr(rows, "shape", (len(rows),))
    if len(shape) == 1:
        own = getattr(rows, "name", None)
        # A Series would hand out its float32 as Python's floats, with nine more digits.
        is_single = getattr(rows, "dtype", None) == np.float32
        cells = list(to_numpy(rows) if is_single else rows)
        return [(name or ("text" if own is None else str(own)), cells)]
    if len(shape) > 2 or shape[1] > _MOST_UNNAMED_COLUMNS:
        return []
    return [(f"{name or 'x'}{place}", list(cells)) for place, cells in enumerate(to_numpy(rows).T)]
