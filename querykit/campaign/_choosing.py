"""Which rows a campaign asks for: to train on, or to have their labels looked at again."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from querykit._inputs.params import budget_to_count, check_budget
from querykit.campaign._event_log import EventLog
from querykit.campaign._file import AUDIT, CLASSIFY, REVIEW, TRAIN
from querykit.campaign._reviews import held_out_errors
from querykit.evaluation import suspect_labels
from querykit.evaluation._suspects import suspicion
from querykit.learners import Question
from querykit.models._pipeline import model_of
from querykit.models._pool import PoolClassifier

DEFAULT_ROWS = {AUDIT: 200, REVIEW: 20}
#: Each question, and the audit rows whose place in the batch it takes.
Chosen = dict[Question, list[int]]


def check_purpose(purpose: Any, params: dict[str, Any]) -> None:
    if purpose not in (TRAIN, AUDIT, REVIEW):
        raise ValueError(f'purpose must be "train", "audit" or "review", not {purpose!r}.')
    if purpose != TRAIN and params:
        raise ValueError(f"No strategy chooses the rows to {purpose}, so leave out {[*params]}.")


def first_of(rows: Any, n: Any) -> Chosen:
    """Return as many rows as a count or a share asks for, or all if there are fewer."""
    check_budget(n, "n")
    count = len(rows) and budget_to_count(min(n, len(rows)), len(rows))
    return {Question(int(row)): [] for row in rows[:count]}


def rows_to_train(
    log: EventLog, propose: Callable[[EventLog, Any], list[Question]], n: Any
) -> Chosen:
    """Let the strategy choose as if the audit's rows were open, and put others in their place.

    Learning takes the hard rows out of the pool. The audit has to lose its own hard rows in the
    same way, or it would make the rest look worse than they are.
    """
    taken = {row for row, other in log.replaced.items() if log.is_closed[other : other + 1].any()}
    rivals = {row for row in log.audited - taken if log.is_closed[row : row + 1].any()}
    n_open = int(np.sum(~log.is_closed))
    if not (rivals and n_open):
        return {each: [] for each in propose(log, n)}
    if n is not None:
        check_budget(n, "n")
        n = budget_to_count(min(n, n_open), n_open)
    view = copy.copy(log)
    view.is_closed = log.is_closed.copy()
    view.is_closed[list(rivals)] = False
    batch = propose(view, n)
    wanted = min(len(batch), n_open)
    while (n_rivals := sum(each.index in rivals for each in batch)) > len(batch) - wanted:
        shorter, batch = batch, propose(view, wanted + 2 * n_rivals)
        if len(batch) <= len(shorter):
            break
    chosen, before = Chosen(), list[int]()
    for each in batch:
        if each.index in rivals:
            before.append(each.index)
        elif len(chosen) < wanted:
            chosen[each], before = before, []
    # A strategy that is a function may never give more than one row.
    return chosen or {each: [] for each in propose(log, n)}


def rows_to_review(log: EventLog, learner: Any, has_model: bool) -> list[int]:
    """Return the training rows that were not reviewed yet, the most suspect first."""
    if not log.answers:
        raise ValueError("There is nothing to review, since no row has a label to train on yet.")
    X, y = log.rows_for(questions := list(log.answers))
    model = model_of(learner)
    rows = model.transform(X) if has_model and log.task == CLASSIFY else X
    if log.task != CLASSIFY:
        scores = held_out_errors(learner, X, y)
    elif has_model and isinstance(model.estimator, PoolClassifier):
        # A copy, which shares the work on the pool.
        scores = suspicion(rows, y, copy.copy(model.estimator))
    elif isinstance(rows, Mapping):
        # Such as a net's tokens, between which there are no distances.
        scores = suspect_labels(X, y, estimator=learner.estimator, missing_label=None)
    else:
        scores = suspect_labels(rows, y, missing_label=None)
    ranked = (questions[at].index for at in np.argsort(-scores, kind="stable"))
    return [row for row in ranked if log.is_due(row, REVIEW)]
