"""The next rows for a person at the keyboard, chosen while they answer."""

import copy
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from querykit.campaign._answers import Answer, events_for
from querykit.campaign._campaign import Campaign
from querykit.campaign._event_log import EventLog
from querykit.campaign._file import CLASSIFY, REVIEW, SEARCH, SETTLE, TRAIN
from querykit.campaign._values import checked_answer, read_typed
from querykit.learners import Question

_ROWS_AHEAD, _GUESSES_KEPT = 50, 9
_SOURCE = "keyboard"


class Turn(NamedTuple):
    """A row to show, and every class with its probability if that is known, the likeliest first."""

    row: int
    classes: dict[Any, float | None]
    #: The audit rows in whose place it is asked for, and the label that is to be reviewed.
    audit_rows: list[int]
    label: Any
    #: The number or the set of classes that the model suggests, if any.
    suggestion: Any = None


def choose_ahead(campaign: Campaign, purpose: str = TRAIN) -> None:
    """Train, and store the best open rows. They are not pending, so quitting leaves none behind."""
    chosen = campaign._choose(_ROWS_AHEAD, {}, campaign._train(), purpose)
    id_of = campaign._log.pool.id_of
    rows = [each.index for each in chosen]
    guesses = campaign._guesses(rows) if purpose == TRAIN else [{} for _ in rows]
    ahead = [
        [id_of(row), list(best.items())[:_GUESSES_KEPT], *map(id_of, audit_rows)]
        for row, best, audit_rows in zip(rows, guesses, chosen.values(), strict=True)
    ]
    is_suggested = purpose == TRAIN and campaign._log.task != CLASSIFY
    suggested = zip(map(id_of, rows), campaign._suggestions(rows * is_suggested), strict=False)
    with campaign._open(write=True) as file:
        file.set(_setting(purpose), ahead)
        if is_suggested:
            file.set("suggestions", [pair for pair in suggested if pair[1] is not None])


def _findings(campaign: Campaign) -> str:
    with campaign._open() as file:
        if not file.get(SEARCH):
            return ""
    status = campaign._progress()
    return f"{status.n_relevant:,} relevant" + ", 95% are found: you can stop" * status.should_stop


def _setting(purpose: str) -> str:
    return "next" if purpose == TRAIN else f"next {purpose}"


class Queue:
    """Serves rows from the file at once, while a thread retrains and chooses the next ones."""

    def __init__(
        self, campaign: Campaign, by: str, purpose: str = TRAIN, n: int | None = None
    ) -> None:
        self.purpose, self.n_wanted = purpose, n
        # The thread has the campaign and its model. This copy only reads and stores.
        self._campaign, self._own, self._by = campaign, copy.copy(campaign), by
        self._own._log = self._log = EventLog(campaign._log.pool, campaign._log.path)
        self._done: list[tuple[Turn, Any]] = []
        self._is_stale, self._is_closing = threading.Event(), False
        self._thread: threading.Thread | None = None
        self._error: Exception | None = None
        #: How far a search has come, as of the thread's last round.
        self.findings = ""

    @property
    def n_labels(self) -> int:
        return len(self._log.answers) + len(self._log.audit_answers)

    @property
    def n_done(self) -> int:
        """The answers and skips of this sitting."""
        return len(self._done)

    @property
    def is_finished(self) -> bool:
        log = self._log
        if self.n_done == self.n_wanted:
            return True
        if self.purpose == REVIEW:
            return not any(log.is_due(each.index, REVIEW) for each in log.answers)
        return bool(log.is_closed.all())

    def start(self, on_change: Callable[[], object]) -> None:
        """Start the thread, which calls `on_change` whenever it has new rows or has failed."""

        def work() -> None:
            while self._is_stale.wait() and not self._is_closing:
                self._is_stale.clear()
                try:
                    choose_ahead(self._campaign, self.purpose)
                    self.findings = _findings(self._campaign)
                except Exception as error:  # noqa: BLE001 - `next` raises it
                    self._error, self._is_closing = error, True
                    self._is_stale.set()
                on_change()

        self._is_stale.set()
        self._thread = threading.Thread(target=work, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Wait for the thread to end what it is doing."""
        self._is_closing = True
        self._is_stale.set()
        if self._thread is not None:
            self._thread.join()

    def next(self) -> Turn | None:
        """Return the best open row, or None if there is none for now."""
        if self._error is not None:
            raise self._error
        with self._own._open() as file:
            ahead, classes = file.get(_setting(self.purpose)) or [], self._own._classes(file)
            suggested = dict(file.get("suggestions") or []) if self.purpose == TRAIN else {}
        log = self._log
        for id_, guesses, *audit_ids in ahead if self.n_done != self.n_wanted else ():
            row = log.pool.find(id_)
            if row is not None and row < len(log.pool) and log.is_due(row, self.purpose):
                likely = {label: share for label, share in guesses if label in classes.labels}
                likely |= {label: None for label in classes.labels if label not in likely}
                if isinstance(guess := suggested.get(id_), list):
                    guess = frozenset(guess).intersection(classes.labels)
                label = log.answers.get(Question(row))
                return Turn(row, likely, log.pool.rows_of(audit_ids), label, guess)
        if not self.is_finished:
            self._is_stale.set()
        return None

    def read(self, text: str) -> Any:
        """Return the answer that typed text stands for, or raise a ValueError that says why not."""
        with self._own._open() as file:
            return read_typed(text, self._own._classes(file))

    def add_class(self, name: str) -> Any:
        """Add a class unless it is there, and return it."""
        self._own.add_classes(name)
        with self._own._open() as file:
            return self._own._classes(file).from_value(name)

    def answer(self, turn: Turn, label: Any, *, is_new: bool = False) -> Any:
        """Store a label or its text, or None to skip the row. Return what it stands for."""
        log, question = self._log, Question(turn.row)
        if is_new:
            self._own.add_classes(label)
        with self._own._open(write=True) as file:
            label = None if label is None else checked_answer(label, self._own._classes(file))
            origin: dict[str, Any] = {"person": self._by, "source": _SOURCE}
            if self.purpose == REVIEW:
                kind, why = ("release", REVIEW) if label is None else ("answer", SETTLE)
                events = [log.event(kind, question, answer=label, purpose=why, **origin)]
            elif label is None and question in log.votes:
                # Someone at another keyboard has had this row meanwhile.
                events = []
            else:
                events = events_for(self._own.learner, log, [Answer(question, label, **origin)])
            if events:
                asking = log.asking(question, turn.audit_rows, self.purpose, **origin)
                file.append([*asking, *events])
                self._done.append((turn, label))
        self._is_stale.set()
        return label

    def undo(self) -> Turn | None:
        """Take back this sitting's last answer or skip, and return its row."""
        if not self._done:
            return None
        turn, label = self._done.pop()
        id_ = self._log.pool.id_of(turn.row)
        if self.purpose == REVIEW:
            self._own.answer(id_, turn.label, self._by, settle=True, refit=False)
        elif label is None:
            self._own.release(id_)
        else:
            self._own.withdraw(id_, self._by, refit=False)
        self._is_stale.set()
        with self._own._open() as file:
            labels = self._own._classes(file).labels
        return turn._replace(
            classes=turn.classes | {c: None for c in labels if c not in turn.classes}
        )
