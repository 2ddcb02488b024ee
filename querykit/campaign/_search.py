"""A campaign whose job is to find the rows of one class: its settings, and when it may stop."""

from contextlib import suppress
from typing import Any

from querykit._inputs.errors import nearest
from querykit._inputs.rows import are_texts
from querykit.campaign._classes import Classes, add_classes
from querykit.campaign._event_log import EventLog
from querykit.campaign._file import SEARCH as SEARCH
from querykit.campaign._file import File
from querykit.evaluation import relevant_left
from querykit.evaluation._recall import too_many_left
from querykit.evaluation._sample import gaps_in
from querykit.learners import Question
from querykit.learners._one_bit_questions import plain
from querykit.strategies import RelevanceQuery

#: The names by which the two classes of a search are known. The first are the default classes.
RELEVANT = ("relevant", "1", "yes", "y", "true", "include", "included")
IRRELEVANT = ("irrelevant", "0", "no", "n", "false", "exclude", "excluded", "not relevant")


def declare_search(
    file: File, log: EventLog, classes: Classes, task: Any, positive: Any, words: Any
) -> None:
    """Store the setting "search", which a campaign of another task does not have."""
    search = file.get(SEARCH)
    if task != SEARCH and (task is not None or search is None):
        if positive is not None or words is not None:
            raise ValueError('Only a search has a positive class and words. Set task="search".')
        return file.set(SEARCH, None)
    if file.get("kind") != "labels":
        raise ValueError("A search needs full labels, so use an ActiveLearner.")
    if words is not None and not (isinstance(words, str) and words.strip() and are_texts(log.X)):
        raise ValueError(
            "words must be one text, and the rows must be texts too. To start a search among other "
            "rows, label a few relevant ones."
        )
    given = {"positive": plain(positive), "words": words}
    former, search = search, (search or {}) | {k: v for k, v in given.items() if v is not None}
    is_other = False
    if task or positive is not None:
        sought = positive_of(search, classes)
        with suppress(ValueError):
            is_other = former is not None and positive_of(former, classes) != sought
    if is_other or former is None:
        # The reading so far gave this class no fair chance.
        search |= {"since": log.last_event, "added": []}
    elif len(log.pool.added) and log.last_event > search["since"]:
        search["added"] += [[log.last_event, log.pool.ids[log.pool.added].tolist()]]
    return file.set(SEARCH, search)


def add_search_classes(
    file: File, classes: Classes, positive: str | None, given: list[str]
) -> None:
    """Declare two classes for a search that has none, given the labels that its data hold."""
    names = {word.casefold() for word in given}
    if positive is not None and positive.casefold() not in RELEVANT:
        add_classes(
            file, classes, [positive, *["other"] * (names <= {positive.casefold()}), *given]
        )
    elif names <= {*RELEVANT, *IRRELEVANT}:
        add_classes(file, classes, [RELEVANT[0], IRRELEVANT[0]])
        # As former names, so that 1 and 0, or yes and no, can be typed too.
        file.set("renamed", [[n, each[0]] for each in (RELEVANT, IRRELEVANT) for n in each[1:]])


def positive_of(search: dict[str, Any], classes: Classes) -> Any:
    """Return the class that is sought, which no row may have yet."""
    given, labels = search.get("positive"), list(classes.labels)
    if given is not None:
        if found := [given] if given in labels else classes.matches(str(given)):
            return classes.labels[found[0]]
        if classes.declared:
            raise ValueError(f"The positive class {given!r} is no class.{nearest(given, labels)}")
        return given
    found = list({label for name in RELEVANT for label in classes.matches(name)})
    if len(found) == 1:
        return found[0]
    if not classes.declared and all(str(each).casefold() in (*IRRELEVANT, "-1") for each in labels):
        return RELEVANT[0] if any(isinstance(each, str) for each in labels) else 1
    raise ValueError(
        f"It is not clear which of the classes {labels[:10]} the search is for. Name it, as in "
        f'positive="{labels[0]}".'
    )


def strategy_for(search: dict[str, Any], positive: Any, own: Any) -> RelevanceQuery:
    """Return the strategy of a search, with the settings of the learner's `own` if it is one."""
    words = {"examples": [search["words"]]} if "words" in search else {}
    strategy = own if isinstance(own, RelevanceQuery) else RelevanceQuery()
    return strategy._with(positive=positive, **words)


def reading_order(log: EventLog, since: int = 0) -> list[int]:
    """Return the rows that the search asked for after an event, and any that are still pending.

    A row that has no label stands where it was first asked for.
    """
    order: dict[int, None] = {}
    for code, (number, event) in log.checks.items():
        row = (question := log.by_code[code]).index
        is_due = number > since or row in log.pending
        if is_due and (event.kind, event.purpose) == ("ask", None) and row < len(log.pool):
            if question in log.answers:
                order.pop(row, None)
            order[row] = None
    return [row for row in order if Question(row) not in log.audit_answers]


def _most_left(
    log: EventLog, is_relevant: dict[int, bool], since: int, added: list[Any]
) -> tuple[int, int, int]:
    """Return how many relevant rows may be left, by the reading after an event.

    It says nothing of rows that were passed over, or added later. Their numbers follow.
    """
    late = {row for event, ids in added if event > since for row in log.pool.rows_of(ids)}
    asked = [row for row in reading_order(log, since) if row not in late]
    # Rows that people chose themselves count as found, and are no part of the test.
    read = [is_relevant[row] for row in asked if row in is_relevant]
    gaps = gaps_in([asked], set(is_relevant)) | log.skipped.keys()
    late = {row for row in late - gaps - is_relevant.keys() if row < len(log.pool)}
    n_pool = len(read) + len(log.pool) - len(is_relevant) - len(gaps) - len(late)
    n_left = relevant_left(read, n_pool) if n_pool else 0
    return n_left + len(gaps) + len(late), len(gaps), len(late)


def search_findings(
    search: dict[str, Any], positive: Any, log: EventLog, recall: float
) -> dict[str, Any]:
    """Return the fields of a status that say how far the search has come."""
    labels, since, added = log.all_answers, search["since"], search["added"]
    is_relevant = {each.index: label == positive for each, label in labels.items()}
    # From their release or their arrival on, rows have had the same chance as any other.
    starts = {since, max(since, log.last_release), *(event for event, _ in added)}
    n_left, n_gaps, n_late = min(_most_left(log, is_relevant, start, added) for start in starts)
    n_found, others = sum(is_relevant.values()), sorted(set(labels.values()) - {positive})
    counted = "For now, each counts as a relevant row that is left."
    notes = {
        f"Rows that were skipped or passed over: {n_gaps:,}. {counted}": n_gaps,
        f"Rows that were added during the search, and are unread: {n_late:,}. {counted}": n_late,
        f"Only {positive!r} counts as relevant, and none of {others[:10]}.": others[1:],
    }
    return {
        "n_relevant": n_found,
        "relevant_left": n_left,
        "should_stop": n_left < too_many_left(n_found, recall),
        "notes": [note for note, applies in notes.items() if applies],
    }
