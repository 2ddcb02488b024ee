"""From the answers that a call brings to the events that are worth storing."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from querykit._inputs.errors import logger
from querykit._inputs.labels import is_blank
from querykit.campaign._classes import Classes
from querykit.campaign._event_log import EventLog
from querykit.campaign._file import CLAIM, OVERLAP, REGRESS, REVIEW, SETTLE, Event
from querykit.campaign._pool import as_list
from querykit.campaign._values import checked_answer, one_for_each
from querykit.campaign._votes import Votes
from querykit.datasets._numbers import number_text
from querykit.learners import Question
from querykit.learners._base import Learner

#: A number is far from the labels so far if its size is so many times beyond theirs.
_FAR, _FEWEST_LABELS, _ROWS_NAMED = 20, 3, 10


class Answer(NamedTuple):
    """What one person says to a question. The `value` None is a skip."""

    question: Question
    value: Any
    person: str | None = None
    #: The file or program that it came from, and the check code that it came under.
    source: str | None = None
    code: str | None = None
    settles: bool = False
    #: Whether it was stored before without a name.
    claims: bool = False


def checked_person(by: Any) -> str | None:
    """Return a labeller's name without stray spaces."""
    if by is not None and not (isinstance(by, str) and by.strip()):
        raise ValueError(f"by must be the name of a person, not {by!r}.")
    return by and " ".join(by.split())


def given_answers(
    log: EventLog, classes: Classes, ids: Any, labels: Any, guesses: Any
) -> dict[Question, Any]:
    """Return the checked answer to each question."""
    rows = log.pool.rows_of(ids)
    values = one_for_each(labels, classes, is_one_row=len(rows) == 1)
    about = None if guesses is None else as_list(guesses, "guesses")
    for name, given, items in (("labels", labels, values), ("guesses", guesses, about)):
        if items is not None and len(items) != len(rows):
            raise ValueError(f"There are {len(rows)} ids and {len(items)} {name}. Pass one per id.")
        log.pool.check_index(given, name, ids, rows, n_lines=max(len(rows), len(log.by_code)))
    answers: dict[Question, Any] = {}
    for place, (row, value) in enumerate(zip(rows, values, strict=True)):
        if not isinstance(value, list | tuple) and is_blank(value):
            continue
        try:
            if about is None:
                question = _question_for(log, classes, row, value)
            else:
                guess = None if is_blank(about[place]) else classes.from_value(about[place])
                question = log.question(row, guess)
            is_label = question.guess is None
            answer = checked_answer(value, classes) if is_label else classes.verdict(value)
            if answers.setdefault(question, answer) != answer:
                raise ValueError(f"it has both {answers[question]!r} and {answer!r}. Keep one.")
        except ValueError as error:
            raise ValueError(f"For the id {log.pool.id_of(row)!r}: {error}") from None
    return answers


def _question_for(log: EventLog, classes: Classes, row: int, value: Any) -> Question:
    """Return the row's latest question, unless that is a past guess and `value` is a label."""
    latest = log.latest.get(row, Question(row))
    if latest.guess is None or row in log.pending or isinstance(value, bool):
        return latest
    return Question(row) if classes.matches(str(value)) else latest


def events_for(learner: Learner, log: EventLog, answers: Iterable[Answer]) -> list[Event]:
    """Return an event for each answer that changes something."""
    events, skips, changed = [], {}, dict[Question, Votes]()
    for question, value, person, source, code, settles, claims in answers:
        origin = {"person": person, "source": source, "code": code}
        votes = changed.get(question) or log.votes_on(question)
        is_review = question.index in log.reviews and (code is None or log.is_review(code))
        is_second = is_second_opinion(log, question, code)
        if value is None:
            if is_review:
                events.append(log.event("release", question, purpose=REVIEW, **origin))
            elif is_second:
                # The other person's work on the row is not skipped with it.
                events.append(log.event("release", question, purpose=OVERLAP, **origin))
            elif question.index not in log.skipped and question.index < len(log.pool):
                skips[question.index] = log.event("skip", question, **origin)
        elif is_review or _is_news(votes, value, person, settles, is_second):
            changed[question] = votes.with_answer(person, value, settles=settles)
            purpose = SETTLE if settles else CLAIM if claims else None
            events.append(log.event("answer", question, answer=value, purpose=purpose, **origin))
    if changed:
        learner._labels_from(log, {question: each.answer for question, each in changed.items()})
    return [*events, *(skip for row, skip in skips.items() if Question(row) not in changed)]


def warn_of_far_numbers(log: EventLog, events: list[Event], where: object) -> None:
    """Name the new numbers that a wrong mark or unit may have made, before the log has them."""
    known = list(log.all_answers.values()) if log.task == REGRESS else []
    if len(known) < _FEWEST_LABELS or not any(known):
        return
    # Among numbers on both sides of zero, none is too small.
    least = 0 if min(known) <= 0 <= max(known) else min(map(abs, known)) / _FAR
    most = max(map(abs, known)) * _FAR
    far = [
        e for e in events if e.kind == "answer" and e.answer and not least <= abs(e.answer) <= most
    ]
    if far:
        named = ", ".join(f"{number_text(e.answer)} for the id {e.id!r}" for e in far[:_ROWS_NAMED])
        more = f" and {len(far) - _ROWS_NAMED:,} more" * (len(far) > _ROWS_NAMED)
        logger.warning(
            "%s has numbers far outside the labels so far, which run from %s to %s: %s. They are "
            "stored. If a decimal mark or a unit is wrong, write the labelled rows to a sheet.",
            *(where, number_text(min(known)), number_text(max(known)), named + more),
        )


def rows_to_overlap(log: EventLog, count: int, by: str | None) -> list[int]:
    """Return rows that one other person has: at random, and pending ones before answered ones."""
    people = {row: log.asked_of(row) for row in log.pending}
    answered = {
        question.index: next(iter(votes.opinions))
        for question in log.all_answers
        if len((votes := log.votes[question]).opinions) == 1 and not votes.settled_by
    }
    rng, rows = np.random.default_rng(log.last_event), []
    for some in (people, answered):
        others = [row for row, person in some.items() if by is None or person != by]
        rows += [row for row in rng.permutation(others).tolist() if row not in log.overlaps]
    if len(rows) < count:
        logger.warning(
            "Only %d rows overlap, not %d: so far no more were given to another person.",
            *(len(rows), count),
        )
    return rows[:count]


def is_second_opinion(log: EventLog, question: Question, code: str | None) -> bool:
    """Tell whether a line is for a row of which another person has or has given the answer."""
    is_awaited = code is not None and question.index in log.overlaps and question in log.votes
    return is_awaited or log.is_overlap(code)


def _is_news(votes: Votes, value: Any, person: str | None, settles: bool, is_second: bool) -> bool:
    if settles:
        return bool(votes.is_conflict or votes.answer != value)
    # Without a name, an answer that agrees may be the same person's once more.
    is_repeated = person is None and not is_second and value == votes.answer
    return not is_repeated and value != votes.standing.get(person)
