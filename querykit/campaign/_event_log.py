"""What the file's events add up to, kept current by reading only the new ones."""

import secrets
from pathlib import Path
from typing import Any, NamedTuple

from querykit.campaign._file import (
    AUDIT,
    CLAIM,
    CLASSIFY,
    OVERLAP,
    REGRESS,
    REVIEW,
    SETTLE,
    TRAIN,
    Event,
    File,
)
from querykit.campaign._pool import Pool
from querykit.campaign._votes import Votes, with_new_name
from querykit.learners import Question
from querykit.learners._answers import Answers


class Check(NamedTuple):
    """What a check code stands for, besides its question."""

    #: The number of the event that issued it, and that event.
    number: int
    event: Event


class EventLog(Answers):
    """The questions and answers in a campaign's file.

    What it has from `Answers` is for the learner. It leaves out the rows that the pool has lost,
    and the audit's answers.
    """

    def __init__(self, pool: Pool, path: Path) -> None:
        super().__init__(pool.X, pool.digests, pool.id_of)
        self.pool, self.path = pool, path
        #: What an answer is. That of a search is a class.
        self.task, self._has_task = CLASSIFY, False
        #: False where neither the user nor the learner has named the task.
        self.is_task_certain = False
        #: Each row's last question that was asked or answered, and its newest check code.
        self.latest: dict[int, Question] = {}
        self.code_of: dict[int, str] = {}
        self.checks: dict[str, Check] = {}
        #: The rows that await a second person's answer, and whose.
        self.overlaps: dict[int, Question] = {}
        self.second_person: dict[int, str | None] = {}
        #: The audit's rows, and their answers, which no model may learn.
        self.audited: set[int] = set()
        self.audit_answers: dict[Question, Any] = {}
        #: The audit rows that the strategy chose, and the row that went out in the place of each.
        self.replaced: dict[int, int] = {}
        #: The rows that await a review, with their check codes, and those that have had one.
        self.reviews: dict[int, str] = {}
        self.reviewed: set[int] = set()
        self.votes: dict[Question, Votes] = {}
        #: Every answer that was ever given to a question, and the last event that changed one.
        self.given: dict[Question, list[Event]] = {}
        self.changed_at: dict[Question, int] = {}
        #: The number of each renaming, with the old and the new class.
        self.renamings: list[tuple[int, Any, Any]] = []
        self.n_rounds = self.last_answer = self.last_release = 0
        self._last_time = ""

    def catch_up(self, file: File) -> None:
        """Take in the events since the last call, whichever process wrote them."""
        if not self._has_task:
            self.task, self._has_task = file.task, True
            self.is_task_certain = file.get("task") is not None
        if self.task != file.task:
            raise ValueError(f'{self.path} now has the task "{file.task}". Open it again.')
        events = file.events(self.last_event)
        last_read = (self.last_event, self._last_time)
        if self.last_event and next(events, ())[:2] != last_read:
            raise ValueError(f"{self.path} was replaced while it was open. Open it again.")
        for number, time, event in events:
            if self.task == REGRESS and event.kind == "answer":
                # An earlier release may have stored an integer.
                self._apply(event._replace(answer=float(event.answer)), number)
            elif event.kind == "rename":
                self._rename(event.guess, event.answer, number)
            else:
                self._apply(event, number)
            self.last_event, self._last_time = number, time

    @property
    def all_answers(self) -> dict[Question, Any]:
        """The answers in force, the audit's among them."""
        both = self.answers | self.audit_answers
        return {each: both[each] for each in self.votes if each in both}

    @property
    def awaited(self) -> dict[int, Question]:
        """The rows that await a first answer, a second person's or a review."""
        more = self.overlaps | {row: Question(row) for row in self.reviews}
        return self.pending | {row: each for row, each in more.items() if row not in self.pending}

    @property
    def open_codes(self) -> dict[int, str]:
        """The check codes of the rows that await a first answer or a review."""
        return {row: self.code_of[row] for row in self.pending} | self.reviews

    def event(self, kind: str, question: Question, **fields: Any) -> Event:
        """Return an event about a question."""
        if question.confidence is not None or question.asked_after:
            fields |= {"confidence": question.confidence, "asked_after": question.asked_after}
        if kind in ("ask", "show"):
            # The letter keeps a spreadsheet from reading the code as a number.
            fields |= {"code": "q" + secrets.token_hex(6), "round": self.n_rounds + (kind == "ask")}
        return Event(kind, self.pool.id_of(question.index), question.guess, **fields)

    def asking(
        self, question: Question, audit_rows: list[int], purpose: str, **fields: Any
    ) -> list[Event]:
        """Return the events that ask a question, perhaps in the place of some audit rows."""
        id_, why = self.pool.id_of(question.index), None if purpose == TRAIN else purpose
        replaced = [self.event("replace", Question(row), answer=id_) for row in audit_rows]
        return [*replaced, self.event("ask", question, purpose=why, **fields)]

    def question(self, row: int, guess: Any) -> Question:
        """Return a question, with the details of its asking if it is the row's latest."""
        question = Question(row, guess)
        return self.latest[row] if self.latest.get(row) == question else question

    def votes_on(self, question: Question) -> Votes:
        return self.votes.get(question) or Votes(task=self.task)

    def asked_of(self, row: int) -> str | None:
        """Return whom a pending row was asked for."""
        return self.checks[self.code_of[row]].event.person

    def last_from(self, question: Question, code: str | None, source: str | None) -> Event | None:
        """Return the last answer that came under a code from a file of that name."""
        given = reversed(self.given.get(question, ()))
        return next((each for each in given if (each.code, each.source) == (code, source)), None)

    def is_overlap(self, code: str | None) -> bool:
        """Tell whether a code was issued for a row that two people are to answer."""
        return code in self.checks and self.checks[code].event.purpose == OVERLAP

    def is_due(self, row: int, purpose: str) -> bool:
        """Tell whether a row can be asked for with this purpose."""
        if purpose == REVIEW:
            is_done = row in self.reviews or row in self.reviewed
            return Question(row) in self.answers and not is_done
        return not self.is_closed[row]

    def is_review(self, code: str | None) -> bool:
        """Tell whether a code was issued for a label that is to be looked at again."""
        return code in self.checks and self.checks[code].event.purpose == REVIEW

    def labels_of_deleted(self) -> dict[int, Any]:
        """Return the labels of the rows that the pool has lost."""
        rows = range(len(self.pool), len(self.pool.ids))
        return {
            row: self.votes[Question(row)].answer for row in rows if Question(row) in self.votes
        }

    def _apply(self, event: Event, number: int) -> None:
        row = self.pool.find(event.id)
        if row is None:
            raise ValueError(
                f"Another process has added rows to the pool of {self.path}, such as the id "
                f"{event.id!r}. Open the campaign again with the grown pool."
            )
        question = Question(row, event.guess, event.confidence, event.asked_after or 0)
        if event.kind in ("ask", "show"):
            self._ask(question, event, number)
        elif event.kind == "answer":
            self._answer(question, event, number)
        elif event.kind == "withdraw":
            rest = Votes() if event.person is None else self.votes[question].without(event.person)
            self._count(question, rest, number)
        elif event.kind == "replace":
            self.replaced[row] = self.pool.rows_of(event.answer)[0]
        elif event.purpose == OVERLAP:
            self.overlaps.pop(row, None)
        elif event.purpose == REVIEW:
            self.reviews.pop(row, None)
            self.reviewed.add(row)
        elif event.kind == "skip":
            self._stop_waiting(row)
            self.skipped[row] = question
            self.former.setdefault(question, []).append(None)
        else:
            self._stop_waiting(row)
            self.last_release = number
        if row < len(self.pool):
            is_waiting = row in self.pending or row in self.skipped
            self.is_closed[row] = is_waiting or Question(row) in self.votes
        else:
            self._stop_waiting(row)

    def _stop_waiting(self, row: int) -> None:
        for waiting in (self.pending, self.skipped, self.overlaps, self.reviews):
            waiting.pop(row, None)

    def _ask(self, question: Question, event: Event, number: int) -> None:
        assert event.code is not None
        row = question.index
        self.by_code[event.code], self.checks[event.code] = question, Check(number, event)
        self.n_rounds = event.round or 0
        if event.kind == "ask" and event.purpose == OVERLAP:
            self.overlaps[row], self.second_person[row] = question, event.person
        elif event.kind == "ask" and event.purpose == REVIEW:
            self.reviews[row] = event.code
        elif event.kind == "ask":
            # Two keyboards may show the same row, and the first answer decides what it is for.
            if question not in self.votes:
                self.audited.discard(row)
                self.replaced.pop(row, None)
                if event.purpose == AUDIT:
                    self.audited.add(row)
            self.pending[row] = self.latest[row] = question
            self.code_of[row] = event.code

    def _answer(self, question: Question, event: Event, number: int) -> None:
        row, settles = question.index, event.purpose == SETTLE
        votes, unnamed = self.votes_on(question), self.last_from(question, event.code, event.source)
        if row in self.audited and event.code in self.checks and question not in self.votes:
            issued_at, issued = self.checks[event.code]
            if issued.purpose != AUDIT and issued_at < self.checks[self.code_of[row]].number:
                # From a sheet that went out before the audit, with the model's guess on it.
                self.audited.discard(row)
        if event.purpose == CLAIM and unnamed is not None:
            votes = votes.without(unnamed.person)
        votes = votes.with_answer(event.person, event.answer, settles=settles)
        self._count(question, votes, number)
        self.given.setdefault(question, []).append(event)
        self.skipped.pop(row, None)
        if self.reviews.pop(row, None):
            self.reviewed.add(row)
        if settles or len(votes.opinions) > 1:
            self.overlaps.pop(row, None)
        # A late yes or no to a released question leaves the row's newer question open.
        if question.guess is None or self.pending.get(row, question) == question:
            self.pending.pop(row, None)
            self.latest[row] = question

    def _count(self, question: Question, votes: Votes, number: int) -> None:
        """Put the answer of these votes in force."""
        self.votes[question], self.changed_at[question] = votes, number
        before, after = self.answers.get(question), votes.answer
        if after is None:
            del self.votes[question]
            self.reviews.pop(question.index, None)
            self.reviewed.discard(question.index)
            self.audit_answers.pop(question, None)
        if before == after or question.index >= len(self.pool):
            return
        if question.index in self.audited:
            self.audit_answers[question] = after
            return
        if before is not None:
            self.former.setdefault(question, []).append(before)
            self.n_corrections += 1
        self.answers[question], self.last_answer = after, number
        if after is None:
            del self.answers[question]

    def _rename(self, old: Any, new: Any, number: int) -> None:
        def renamed(event: Event) -> Event:
            return event._replace(answer=with_new_name(event.answer, old, new))

        self.renamings.append((number, old, new))
        for question, votes in list(self.votes.items()):
            changed_at = self.changed_at[question]
            self._count(question, votes.renamed(old, new), number)
            self.changed_at[question] = changed_at
        self.given = {each: list(map(renamed, given)) for each, given in self.given.items()}
        self.checks = {code: Check(at, renamed(event)) for code, (at, event) in self.checks.items()}
