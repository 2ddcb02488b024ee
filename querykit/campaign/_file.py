"""The SQLite file. Every later release must open it: see docs/campaign_reference.md."""

import builtins
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from querykit._inputs.types import Array
from querykit.datasets._writing import writing
from querykit.learners._one_bit_questions import plain

APPLICATION_ID = int.from_bytes(b"qkit")
#: Only a file of numbers or of sets has format 3, so that earlier releases refuse just those.
FORMAT_VERSION = 3
#: The tasks. The answers of a search are classes, and its settings are stored under its name.
CLASSIFY, MULTILABEL, REGRESS, SEARCH = "classify", "multilabel", "regress", "search"
#: Why a row goes out once more: for a second person's answer, or to someone in the first's place.
OVERLAP, INSTEAD = "overlap", "instead"
#: Why a row is asked for: to train on, which is stored as NULL, to score the model, or to check
#: its label.
TRAIN, AUDIT, REVIEW = "train", "audit", "review"
#: An answer may overrule those before it, or put a name to the one that had none.
SETTLE, CLAIM = "settle", "claim"

_SQLITE_START = b"SQLite format 3\0"
_HEADER_BYTES = 100
_WAIT_SECONDS = 60
_ROWS_PER_BLOCK = 65_536
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=sorted)
_TABLES = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE pool (start INTEGER PRIMARY KEY, ids TEXT, digests BLOB NOT NULL)",
    # With no declared type, `id` keeps 7 and "007" as they are.
    "CREATE TABLE events (number INTEGER PRIMARY KEY, time TEXT NOT NULL, kind TEXT NOT NULL, "
    "id NOT NULL, guess TEXT, answer TEXT, round INTEGER, code TEXT, confidence REAL, "
    "asked_after INTEGER)",
    "CREATE TABLE rounds (round INTEGER PRIMARY KEY, last_event INTEGER NOT NULL, "
    "n_answers INTEGER NOT NULL, changed REAL, predictions TEXT NOT NULL)",
)
#: What leads to each later format. A new file starts as format 1, and takes the same steps.
_MIGRATIONS = {
    2: [f"ALTER TABLE events ADD COLUMN {name} TEXT" for name in ("person", "source", "purpose")],
}


class Event(NamedTuple):
    """One line of the log, which only grows. docs/campaign_reference.md lists its kinds."""

    kind: str
    id: int | str
    guess: Any = None
    answer: Any = None
    round: int | None = None
    #: What an exported line carries in its check column.
    code: str | None = None
    confidence: float | None = None
    asked_after: int | None = None
    person: str | None = None
    source: str | None = None
    purpose: str | None = None


class Round(NamedTuple):
    """The model after a round's answers."""

    round: int
    last_event: int
    n_answers: int
    #: The share of the sample that it predicts otherwise than the round before.
    changed: float | None


class File:
    """One transaction on a campaign's file."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._db, self.path = connection, path
        application, version, page_size = (
            connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "page_size")
        )
        # Only now, since those reads undo a creation that was killed half-way.
        size = path.stat().st_size
        self.is_blank, self._version = size == 0, version
        if self.is_blank and not _creation_marker(path).exists():
            raise _damaged(path, "it is empty")
        if not self.is_blank and (application != APPLICATION_ID or version < 1):
            raise _not_a_campaign(path)
        # SQLite notices a lost page, but would read the lost part of one as zeros.
        if size % page_size:
            raise _damaged(path, "its end is missing")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version}, and this querykit reads up to version "
                f"{FORMAT_VERSION}. Upgrade querykit. The file is unchanged."
            )

    def check_pages(self) -> None:
        if self._db.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise _damaged(self.path, "SQLite's check of its pages fails")

    def create(self) -> None:
        self._db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        for statement in _TABLES:
            self._db.execute(statement)
        self._version = 1
        self.migrate()

    def migrate(self) -> None:
        """Bring the tables up to date. A kill leaves the file in the old format or the new."""
        for version in range(self._version + 1, max(_MIGRATIONS) + 1):
            for statement in _MIGRATIONS[version]:
                self._db.execute(statement)
            self._db.execute(f"PRAGMA user_version = {version}")
            self._version = version

    @property
    def task(self) -> str:
        """What an answer is: CLASSIFY, MULTILABEL or REGRESS."""
        return str(self.get("task") or CLASSIFY)

    def set_task(self, task: str) -> None:
        """Store the task, and drop what was worked out for another."""
        self.set("task", task)
        for name in (SEARCH, "next", "next audit", "next review", "suggestions"):
            self.set(name, None)
        if task == REGRESS:
            for name in ("classes", "descriptions", "renamed"):
                self.set(name, None)
        if task != CLASSIFY:
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def get(self, name: str) -> Any:
        found = self._db.execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()
        return None if found is None else json.loads(found[0])

    def set(self, name: str, value: Any) -> None:
        if value is None:
            self._db.execute("DELETE FROM settings WHERE name = ?", [name])
        elif _to_json(self.get(name)) != _to_json(value):
            self._db.execute("REPLACE INTO settings VALUES (?, ?)", [name, _to_json(value)])

    def pool(self) -> Iterator[tuple[range | list[Any], Array]]:
        """Yield the ids and the digests of each block of rows."""
        for start, ids, blob in self._db.execute("SELECT * FROM pool ORDER BY start"):
            digests = np.frombuffer(blob, "<u8")
            yield range(start, start + len(digests)) if ids is None else json.loads(ids), digests

    def add_rows(self, ids: Array, digests: Array, *, replace: bool) -> None:
        if replace:
            self._db.execute("DELETE FROM pool")
        (n_stored,) = self._db.execute("SELECT total(length(digests)) / 8 FROM pool").fetchone()
        for at in range(0, len(ids), _ROWS_PER_BLOCK):
            start, block = int(n_stored) + at, slice(at, at + _ROWS_PER_BLOCK)
            are_positions = np.array_equal(ids[block], start + np.arange(len(ids[block])))
            listed = None if are_positions else _to_json(ids[block].tolist())
            blob = digests[block].astype("<u8").tobytes()
            self._db.execute("INSERT INTO pool VALUES (?, ?, ?)", [start, listed, blob])

    def events(self, first: int) -> Iterator[tuple[int, str, Event]]:
        """Yield the number, the time and the event, from number `first` on."""
        lines = self._db.execute("SELECT * FROM events WHERE number >= ? ORDER BY number", [first])
        for number, time, kind, id_, guess, answer, *rest in lines.fetchall():
            yield number, time, Event(kind, id_, _from_json(guess), _from_json(answer), *rest)

    def ids_with_events(self) -> builtins.set[Any]:
        return {id_ for (id_,) in self._db.execute("SELECT id FROM events WHERE kind != 'rename'")}

    def append(self, events: Iterable[Event]) -> None:
        time = datetime.now(UTC).isoformat(timespec="microseconds")
        rows = (
            (time, *event._replace(guess=_to_json(event.guess), answer=_to_json(event.answer)))
            for event in events
        )
        marks = ", ?" * len(Event._fields)
        self._db.executemany(f"INSERT INTO events VALUES (NULL, ?{marks})", rows)

    def rounds(self, limit: int = -1) -> list[Round]:
        """Return the latest rounds, oldest first."""
        query = f"SELECT {', '.join(Round._fields)} FROM rounds ORDER BY round DESC LIMIT ?"
        return [Round(*line) for line in self._db.execute(query, [limit])][::-1]

    def predictions(self, round_: Round) -> Array:
        """Return the sample's labels under today's names, and None for a row that it lacked."""
        query = "SELECT predictions FROM rounds WHERE round = ?"
        stored = json.loads(self._db.execute(query, [round_.round]).fetchone()[0])
        renamed = dict(self.get("renamed") or [])
        labels = [
            frozenset(renamed.get(name, name) for name in label)
            if isinstance(label, list)
            else renamed.get(label, label)
            for label in stored["labels"]
        ]
        predicted: Array = np.array(labels, dtype=object)[stored["indices"]]
        return predicted

    def put_round(self, round_: Round, predicted: Array) -> None:
        places: dict[Any, int] = {}
        labels = (
            frozenset(map(plain, each)) if isinstance(each, set | frozenset) else plain(each)
            for each in predicted
        )
        indices = [places.setdefault(label, len(places)) for label in labels]
        stored = _to_json({"labels": list(places), "indices": indices})
        self._db.execute("REPLACE INTO rounds VALUES (?, ?, ?, ?, ?)", [*round_, stored])


@contextmanager
def transaction(path: Path, *, write: bool = False, create: bool = False) -> Iterator[File]:
    """Yield the file in one state. What is written is on the disk once the block has ended.

    No connection outlives the block, so a campaign needs no closing and survives a fork.
    """
    if create and not path.is_file():
        with writing(path):
            _creation_marker(path).touch()
    address = f"{uri_of(path)}?mode={'rwc' if create else 'rw'}"
    try:
        connection = sqlite3.connect(address, timeout=_WAIT_SECONDS, isolation_level=None, uri=True)
        with closing(connection):
            # The default journal keeps a campaign in one file, which a write-ahead log would
            # not. Its deletion is the commit, and only EXTRA flushes that.
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("PRAGMA fullfsync = ON")
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield File(connection, path)
            connection.execute("COMMIT")
        if create:
            with suppress(OSError):
                _creation_marker(path).unlink()
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            raise _not_a_campaign(path) from None
        if code == sqlite3.SQLITE_CORRUPT:
            raise _damaged(path, error) from error
        if code == sqlite3.SQLITE_BUSY:
            raise TimeoutError(
                f"Another program has kept {path} locked for {_WAIT_SECONDS} seconds. Close it, "
                "and repeat the call."
            ) from error
        if isinstance(error, sqlite3.OperationalError):
            raise OSError(
                f"Cannot use {path} ({error}). Check that it and its folder exist and can be "
                "written to, and that the disk has room."
            ) from error
        raise


def stored_settings(path: Path) -> dict[str, Any]:
    """Check a file without a lock for writing, and return its kind and source, if it has any."""
    if not path.is_file():
        return {}
    with transaction(path) as file:
        file.check_pages()
        found = {} if file.is_blank else {name: file.get(name) for name in ("kind", "source")}
    return {name: value for name, value in found.items() if value is not None}


def remove_if_blank(path: Path) -> None:
    """Leave nothing behind of a creation that was refused."""
    with suppress(OSError):
        if _creation_marker(path).exists() and not path.stat().st_size:
            path.unlink()
            _creation_marker(path).unlink()


def is_campaign(path: Path) -> bool:
    """Tell a database from a user's data."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_START)) == _SQLITE_START


def uri_of(path: PurePath) -> str:
    """Escape the slashes too, or SQLite would refuse the server of a network path as a host."""
    return "file:" + quote(os.fsencode(path), safe="")


def _creation_marker(path: Path) -> Path:
    """Return what tells a file that is empty as yet from one that has lost its content."""
    return path.with_name(f"{path.name}-new")


def _damaged(path: Path, cause: object) -> ValueError:
    return ValueError(
        f"{path} is damaged ({cause}), and was left unchanged. Restore it from a copy. To start a "
        "new campaign, delete it or name a file that does not exist yet."
    )


def _not_a_campaign(path: Path) -> ValueError:
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
    if len(start) < _HEADER_BYTES and _SQLITE_START.startswith(start[: len(_SQLITE_START)]):
        return _damaged(path, "its end is missing")
    return ValueError(
        f"{path} is not a querykit campaign, and is unchanged. To start one, name a new file."
    )


def _to_json(value: Any) -> str | None:
    return None if value is None else _JSON.encode(value)


def _from_json(text: str | None) -> Any:
    """Return an event's guess or answer. A list is a set of classes."""
    value = None if text is None else json.loads(text)
    return frozenset(value) if isinstance(value, list) else value
