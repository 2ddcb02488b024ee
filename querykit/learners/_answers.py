"""A campaign's answers as a learner sees them, and which of them it has yet to be taught."""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from querykit._inputs.concat import concat
from querykit._inputs.digests import digest_rows
from querykit._inputs.labels import as_labels, concat_labels, narrow
from querykit._inputs.rows import n_rows, take
from querykit._inputs.targets import LabelFormat
from querykit._inputs.types import Array, Indices, Rows
from querykit.learners._one_bit_questions import Question


def label_names(learner: Any) -> Array:
    """Return the class of each column of probabilities.

    After a matrix of labels, a learner's own `classes_` may be a list with 0 and 1 for each.
    """
    label_format = getattr(learner, "_fitted_format", None)
    if label_format is None and hasattr(learner, "_targets"):
        label_format = learner._targets.format
    return np.asarray(learner.classes_ if label_format is None else label_format.names)


def as_answers(labels: Any, learner: Any) -> Array:
    """Return a learner's labels with one entry for each row. Several labels are a frozenset."""
    if getattr(learner, "target_", None) != "multilabel":
        return np.asarray(labels)
    if np.ndim(labels) == 2:
        labels = LabelFormat(label_names(learner), frozenset).decode(labels)
    return np.fromiter(map(frozenset, labels), object)


class Answers:
    """The questions and answers about a pool. A question's `index` is its row in `X`."""

    def __init__(self, X: Rows, digests: Array, id_of: Callable[[int], Any]) -> None:
        self.X, self.digests, self.id_of = X, digests, id_of
        #: The answers in force, in the order in which their questions were first answered.
        self.answers: dict[Question, Any] = {}
        #: The answers that corrections replaced, and None for a question that was ever skipped.
        self.former: dict[Question, list[Any]] = {}
        self.pending: dict[int, Question] = {}
        self.skipped: dict[int, Question] = {}
        #: Every question that was asked, by the code of the check column.
        self.by_code: dict[str, Question] = {}
        #: Marks the rows that are pending, skipped, or were given a full label.
        self.is_closed = np.zeros(len(digests), dtype=bool)
        self.n_corrections = self.last_event = 0
        #: What each learner has worked out from these answers, so as not to do it again.
        self.cache: dict[int, Any] = {}

    def labeled(self, learner: Any, own: Indices) -> tuple[Rows, Array]:
        """Return the learner's rows at `own`, then all answered rows, and their labels."""
        if not len(own):
            return self.rows_for(list(self.answers))
        kept = as_answers(learner.y_training, learner)[own]
        if not self.answers:
            return take(learner.X_training, own), kept
        X, y = self.rows_for(list(self.answers))
        are_sets = isinstance(y[0], frozenset)
        labels = np.concatenate([kept, y]) if are_sets else concat_labels(kept, y)
        return concat(take(learner.X_training, own), X), labels

    def rows_for(self, questions: list[Question]) -> tuple[Rows, Array]:
        """Return the rows and labels of answered questions."""
        rows = np.array([question.index for question in questions], np.intp)
        labels = [self.answers[question] for question in questions]
        if labels and isinstance(labels[0], frozenset):
            return take(self.X, rows), np.fromiter(labels, object)
        return take(self.X, rows), narrow(as_labels(labels, len(rows)))

    def are_known(self, learner: Any) -> bool:
        """Tell whether :meth:`teach` has brought the learner up to date, and it still is."""
        taught, *counts, _ = self.cache.get(id(learner), (self, None))
        return learner.y_training is taught and counts == [len(self.answers), self.n_corrections]

    def teach(self, learner: Any, **options: Any) -> None:
        """Teach a learner what it lacks. It keeps its rows from elsewhere."""
        taught, n_answers, n_corrections, own = self.cache.get(id(learner), (self, 0, 0, None))
        if learner.y_training is taught:
            missing = list(islice(self.answers, n_answers, None))
            is_outdated = n_corrections != self.n_corrections
        else:
            missing, own, is_outdated = self._compare(learner)
        if is_outdated and not (self.answers or len(own)):
            learner._forget_labels()
        elif is_outdated:
            learner._replace_labels(*self.labeled(learner, own), own, **options)
            own = np.arange(len(own))
        elif missing:
            learner.teach(*self.rows_for(missing), **options)
        self.cache[id(learner)] = learner.y_training, len(self.answers), self.n_corrections, own

    def all_labeled(self, learner: Any) -> tuple[Rows, Array]:
        """Return the rows and labels that the learner would have after :meth:`teach`."""
        if not self.answers:
            return learner.X_training, learner.y_training
        return self.labeled(learner, self._compare(learner)[1])

    def _compare(self, learner: Any) -> tuple[list[Question], Indices, bool]:
        """Tell a learner's rows by their digests.

        Return the answers that it lacks, the places of its rows from elsewhere, and whether it
        holds a label that was corrected or withdrawn.
        """
        n_held = 0 if learner.y_training is None else n_rows(learner.y_training)
        if not n_held or not (self.answers or self.former):
            return list(self.answers), np.arange(n_held), False
        digests, labels = digest_rows(learner.X_training), as_answers(learner.y_training, learner)
        held = list(zip(digests.tolist(), labels.ravel().tolist(), strict=True))
        unclaimed = Counter(held)

        def claim(key: tuple[Any, Any]) -> bool:
            is_held = unclaimed[key] > 0
            unclaimed[key] -= is_held
            return is_held

        withdrawn = [
            q for q in self.former if q not in self.answers and q.index < len(self.digests)
        ]
        digest = {each: self.digests.item(each.index) for each in [*self.answers, *withdrawn]}
        missing = [q for q, label in self.answers.items() if not claim((digest[q], label))]
        changed = [*missing, *withdrawn]
        old = [q for q in changed if any(claim((digest[q], y)) for y in self.former.get(q, ()))]
        return missing, np.flatnonzero([claim(key) for key in held]), bool(old)
