"""The accuracy of a model on a pool, from a few rows that people label."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from querykit._inputs.errors import logger, nearest
from querykit._inputs.labels import as_labels, is_missing
from querykit._inputs.params import check_count, check_pool_size, check_share, make_rng
from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Array, Indices, Seed
from querykit.evaluation._design import N_STRATA, in_turns, stratify, uncertainty
from querykit.evaluation._estimate import Estimate
from querykit.evaluation._sample import AuditSample, ClassScores, gaps_in
from querykit.measures._uncertainty import check_proba


class BaseAudit:
    """The drawing of rows, which is the same for every kind of target."""

    _if_passed_over = "any answer to them"

    def __init__(self, scores: Array, groups: Indices, random_state: Seed) -> None:
        strata = stratify(scores, groups, N_STRATA, make_rng(random_state))
        self._order, self._strata = in_turns(strata), np.empty(len(scores), np.intp)
        for number, rows in enumerate(strata):
            self._strata[rows] = number
        #: Where in the order each batch ends.
        self._ends = [0]

    def query(self, n: int) -> Indices:
        """Return the positions of `n` rows to label. Each further call adds other rows.

        Label them in this order, since any first part of a batch is a fair sample too. If fewer
        than `n` rows are left, all of them are returned, with a warning.
        """
        check_count(n, "n")
        rows = self._order[(start := self._ends[-1]) : start + n].copy()
        if len(rows) < n:
            warnings.warn(
                f"n={n} is more than the {len(rows)} rows that are left, so all of them are "
                "chosen. With their labels the figures are exact.",
                stacklevel=2,
            )
        self._ends.append(start + len(rows))
        return rows

    def _checked(self, idx: Any, **answers: Any) -> Indices:
        """Return the positions, if they were drawn and each has one of the `answers`."""
        rows = to_numpy(idx)
        if rows.ndim != 1 or (len(rows) and rows.dtype.kind not in "iu"):
            raise ValueError("idx must hold the positions that query returned.")
        for name, each in answers.items():
            if (n := each.shape[0] if hasattr(each, "shape") else len(each)) != len(rows):
                raise ValueError(f"idx has {len(rows)} rows and {name} {n}. Give one each.")
        drawn = np.concatenate(self._batches(len(rows)))
        if not np.isin(rows, drawn).all() or len(np.unique(rows)) < len(rows):
            raise ValueError(
                "idx must hold rows that this audit's query returned, each once. Other rows were "
                "not drawn with known chances, so they say nothing of the pool."
            )
        return rows.astype(np.intp)

    def _batches(self, n_given: int) -> list[Indices]:
        # A new audit with the same seed knows nothing of the earlier calls.
        ends = self._ends if self._ends[-1] else [0, n_given]
        return np.split(self._order[: ends[-1]], ends[1:-1])

    def _sample_of(self, answered: Indices, n_given: int) -> AuditSample:
        batches = [batch.tolist() for batch in self._batches(n_given)]
        if gaps := gaps_in(batches, set(answered.tolist())):
            logger.warning(
                "%d drawn rows were passed over. The estimate leaves them out, and the interval is "
                "widened to allow for %s.",
                *(len(gaps), self._if_passed_over),
            )
        return AuditSample(self._strata, answered, np.array(sorted(gaps), np.intp))


class Audit(BaseAudit):
    """Draws rows for people to label, and estimates from them how good a model is on the pool.

    Rows that the model is unsure of are drawn more often, and weigh less in the estimates. The
    model must not be trained on the drawn rows. See :doc:`/accuracy`.

    Parameters
    ----------
    proba : array-like of shape (n_samples, n_classes)
        The model's probabilities on the pool.
    classes : array-like of shape (n_classes,), optional
        The label of each column, such as the model's ``classes_``. The default is 0, 1, 2, ...
    random_state : int, RandomState or Generator, optional
        With the same integer and probabilities, a new audit takes the answers to an earlier one.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_digits(return_X_y=True)
    >>> model, pool, truth = GaussianNB().fit(X[:300], y[:300]), X[300:], y[300:]
    >>> audit = Audit(model.predict_proba(pool), random_state=0)
    >>> idx = audit.query(200)
    >>> found = audit.accuracy(idx, model.predict(pool[idx]) == truth[idx])
    >>> found.low < model.score(pool, truth) < found.high
    True
    """

    def __init__(self, proba: ArrayLike, *, classes: Any = None, random_state: Seed = None) -> None:
        check_pool_size(len(proba := np.atleast_1d(to_numpy(proba))))
        proba = check_proba(proba)
        n_classes = proba.shape[1]
        self._classes = to_numpy(range(n_classes) if classes is None else classes).tolist()
        if len(set(self._classes)) != n_classes or len(self._classes) != n_classes:
            raise ValueError(f"classes must name each of the {n_classes} columns of proba once.")
        self._has_names = classes is not None
        self._predicted, scores = proba.argmax(axis=1), uncertainty(proba)
        super().__init__(scores, self._predicted, random_state)
        self._expected = np.bincount(self._strata, scores) / np.bincount(self._strata)

    def accuracy(self, idx: ArrayLike, is_right: ArrayLike) -> Estimate:
        """Estimate the share of the pool that the model labels rightly.

        Parameters
        ----------
        idx : array-like of int
            The rows from all calls of :meth:`query` so far.
        is_right : array-like of bool
            Whether the model's label for each is right. This may be a later model, if it was not
            trained on the pool's rows. None or NaN marks a row that got no answer, which widens
            the interval so that it holds whatever that answer would have been.
        """
        sample, answers = self._sample(idx, is_right, "is_right")
        return sample.accuracy(_as_bools(answers))

    def per_class(self, idx: ArrayLike, labels: ArrayLike) -> dict[Any, ClassScores]:
        """Estimate each class's precision, recall, F1 and share, from the rows' true `labels`."""
        classes, scores, _ = self._scores(idx, labels)
        return dict(zip(classes, scores, strict=True))

    def macro_f1(self, idx: ArrayLike, labels: ArrayLike) -> Estimate:
        """Estimate the mean of the classes' F1. Its value is NaN if that of some class is."""
        classes, scores, mean = self._scores(idx, labels)
        if unknown := [
            c for c, each in zip(classes, scores, strict=True) if np.isnan(each.f1.value)
        ]:
            logger.warning(
                "Macro-F1 is unknown, since no audited row shows the F1 of %d classes, such as %r. "
                "Audit more rows.",
                *(len(unknown), unknown[0]),
            )
        return mean

    def rows_needed(self, width: float, idx: Any = (), is_right: Any = ()) -> int:
        """Return about how many rows in all make the interval of :meth:`accuracy` so wide.

        A `width` of 0.04 is 2 points to either side. Without the answers so far, the figure rests
        on the model's own probabilities, and is too low for a model that is too sure.
        """
        check_share(width, "width", 0.04)
        sample, answers = self._sample(idx, is_right, "is_right")
        return sample.rows_needed(_as_bools(answers), self._expected, width, len(self._order))

    def _sample(self, idx: Any, answers: Any, name: str) -> tuple[AuditSample, Array]:
        """Return the answered rows, and their answers."""
        answers = np.ravel(as_labels(answers, np.size(answers)))
        rows, is_given = self._checked(idx, **{name: answers}), ~is_missing(answers, "")
        return self._sample_of(rows[is_given], len(rows)), answers[is_given]

    def _scores(self, idx: Any, labels: Any) -> tuple[list[Any], list[ClassScores], Estimate]:
        sample, answers = self._sample(idx, labels, "labels")
        given = answers.tolist()
        unknown = [each for each in given if each not in self._classes]
        if unknown and (len(unknown) == len(given) or not self._has_names):
            raise ValueError(
                f"The label {unknown[0]!r} is none of the audit's classes."
                f"{nearest(unknown[0], self._classes)} Start it with classes=model.classes_."
            )
        # People may find a class that the model does not know.
        codes = {each: code for code, each in enumerate(dict.fromkeys([*self._classes, *given]))}
        truth = np.array([codes[each] for each in given], np.intp)
        known = np.zeros((len(codes), len(codes)), np.intp)
        np.add.at(known, (truth, self._predicted[sample.rows]), 1)
        return list(codes), *sample.per_class(self._predicted, truth, known)


def _as_bools(answers: Array) -> Array:
    for each in set(answers.tolist()) - {True, False}:
        raise ValueError(
            f"is_right must hold True or False, not {each!r}. Pass predicted == labels."
        )
    return answers.astype(bool)
