"""How far a campaign has come, and whether more labels still change the model."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from querykit._inputs.digests import blocks_of
from querykit._inputs.rows import n_rows, take
from querykit._inputs.types import Array, Indices, Rows
from querykit.campaign._event_log import EventLog
from querykit.campaign._file import CLASSIFY, MULTILABEL, REGRESS, SEARCH, File, Round
from querykit.campaign._votes import agreement
from querykit.evaluation import Estimate
from querykit.learners._answers import as_answers

SAMPLE_SIZE = 2000
#: The rule looks back to the model that had at most this share of the answers. A step of one
#: round would make any campaign with small batches look settled.
LOOK_BACK = 2 / 3
STOP_BELOW = 0.03
#: Among few answers, one dull batch can pass for a plateau.
FEWEST_ANSWERS = 100
#: A predicted number has changed if it moved by more than this share of the predictions' spread.
_MOVED = 0.1
_CHANGED = {
    REGRESS: "Predictions that moved by over a tenth of their standard deviation",
    MULTILABEL: "Rows whose predicted labels changed",
}
#: What an audit measures, by task.
FIGURE = {CLASSIFY: "accuracy", MULTILABEL: "micro-F1", REGRESS: "error"}


@dataclass(frozen=True, kw_only=True)
class Status:
    """What :meth:`Campaign.status` returns. Print it for a summary.

    Attributes
    ----------
    task : {"classify", "multilabel", "regress", "search"}
    n_labeled : int
        How many of the pool's rows people have labelled.
    counts : dict
        The number of those rows with each class. It is empty for numbers.
    pending : list
        The ids that await an answer, oldest first, and then those that await a second person's
        or a review.
    guesses : dict
        For each pending yes/no question, its id and the class that it proposes.
    skipped : list
        The ids that were skipped.
    n_open : int
        How many rows can still be asked about.
    changes : list of (int, float)
        For each round after the first: the number of answers, and the share of a fixed sample of
        the pool whose predicted class differs from the round before. With several labels, any
        of them may differ. A number must move by a tenth of the predictions' standard deviation.
    drift : float or None
        One minus Cohen's kappa between the latest predictions on that sample and those of the
        last model that had at most two thirds of the answers. None until there is such a model.
        Numbers differ by their distance, and sets by the labels that only one has.
    should_stop : bool
        Whether `drift` is under 0.03, with at least 100 answers. In a search, whether the `recall`
        is reached. The threshold was measured for one class a row, and is a guess for other tasks.
    conflicts : list
        The ids on which people disagree.
    agreement : float or None
        Krippendorff's alpha: 1 if people always agree, and 0 if no more than by chance. None
        until rows of two classes have been answered by several people.
    n_overlapping : int
        How many rows several people have answered.
    labelers : dict
        How many rows each named person has answered.
    deleted : list
        The ids that have a label, and that are no longer in the pool.
    source : str or None
        For a campaign on a file or a folder, a sentence on what is read from it.
    accuracy : Estimate or None
        The share of right labels in :meth:`Campaign.predictions`, if people's labels are right.
        None until an audit row is answered, while there is no model, and for other tasks than one
        class a row.
    mae, rmse, micro_f1 : Estimate or None
        In its place: the table's mean absolute and root mean squared error for "regress", and its
        micro-F1 for "multilabel".
    model_accuracy, model_mae, model_rmse, model_micro_f1 : Estimate or None
        The same for only the rows that the model labels.
    n_audited : int
        How many audit rows these rest on.
    min_confidence : float or None
        The model's labels with at least this confidence are right at least as often as
        `precision` says. None if the audit does not show that for any confidence, and for numbers.
        Of several labels, the whole set must be right.
    n_relevant, relevant_left : int or None
        In a search: the relevant rows found, and the most that may be left, with 95% confidence.
    precision, recall : float
        The targets that were passed to :meth:`Campaign.status`.
    notes : list of str
        Why a figure is unknown, has a wide interval, or may be off.
    """

    counts: dict[Any, int]
    pending: list[Any]
    guesses: dict[Any, Any]
    skipped: list[Any]
    n_open: int
    changes: list[tuple[int, float]]
    drift: float | None
    should_stop: bool
    conflicts: list[Any] = field(default_factory=list)
    agreement: float | None = None
    n_overlapping: int = 0
    labelers: dict[str, int] = field(default_factory=dict)
    deleted: list[Any] = field(default_factory=list)
    source: str | None = None
    accuracy: Estimate | None = None
    model_accuracy: Estimate | None = None
    n_audited: int = 0
    min_confidence: float | None = None
    n_relevant: int | None = None
    relevant_left: int | None = None
    precision: float = 0.95
    recall: float = 0.95
    notes: list[str] = field(default_factory=list)
    task: str = CLASSIFY
    n_labeled: int = 0
    mae: Estimate | None = None
    rmse: Estimate | None = None
    micro_f1: Estimate | None = None
    model_mae: Estimate | None = None
    model_rmse: Estimate | None = None
    model_micro_f1: Estimate | None = None

    def __str__(self) -> str:
        lines = [
            f"{self.n_labeled:,} labelled, {len(self.pending):,} pending, "
            f"{len(self.skipped):,} skipped, {self.n_open:,} open"
        ]
        if self.counts:
            lines.append(", ".join(f"{label}: {count:,}" for label, count in self.counts.items()))
        if self.deleted:
            lines.append(f"Labels kept for deleted rows: {len(self.deleted):,}")
        if len(self.labelers) > 1:
            people = (f"{name} ({count:,})" for name, count in self.labelers.items())
            lines.append(f"Answered by {', '.join(people)}")
        if self.n_overlapping or self.conflicts:
            alpha = "unknown" if self.agreement is None else f"{self.agreement:.2f}"
            lines.append(
                f"Rows with several answers: {self.n_overlapping:,}. Conflicts: "
                f"{len(self.conflicts):,}. Agreement (Krippendorff's alpha): {alpha}"
            )
        if self.changes:
            shares = ", ".join(f"{share:.1%}" for _, share in self.changes[-5:])
            what = _CHANGED.get(self.task, "Predictions changed")
            lines.append(f"{what} in the last rounds: {shares}")
        if self.drift is not None and self.task in _CHANGED:
            lines.append(self._drift_in_words())
        elif self.drift is not None:
            advice = "the model has settled" if self.should_stop else "go on"
            if self.drift < STOP_BELOW and not self.should_stop:
                advice += f", since it takes {FEWEST_ANSWERS} answers to tell"
            lines.append(f"Drift {self.drift:.3f}: {advice}")
        return "\n".join([*lines, *self._findings(), *self.notes])

    def _drift_in_words(self) -> str:
        """Explain the drift of numbers or sets, for which no threshold was measured."""
        return (
            f"Drift {self.drift:.3f}: the latest third or more of the answers changed a row's "
            f"prediction by {self.drift:.1%} of the usual difference between two rows. Near 0, the "
            f"model has stopped changing. To decide whether to stop, measure the "
            f"{FIGURE[self.task]} with an audit."
        )

    def _findings(self) -> list[str]:
        """Return the sentences on the search and the audit."""
        lines = [] if self.n_relevant is None else self._search_findings()
        if not (self.accuracy or self.mae or self.micro_f1):
            return lines
        if not (self.n_open or self.pending or self.skipped):
            return [*lines, "People have labelled every row, so the table has none of the model's."]
        basis = f"from {self.n_audited:,} audited rows"
        if self.mae:
            return [
                f"Error of the table, with 95% intervals: MAE {self.mae}, RMSE {self.rmse}, "
                f"{basis}.",
                f"The model's rows alone: MAE {self.model_mae}, RMSE {self.model_rmse}.",
            ]
        name, table = ("Micro-F1", self.micro_f1) if self.micro_f1 else ("Accuracy", self.accuracy)
        lines += [
            f"{name} of the table, with its 95% interval: {table}, {basis}.",
            f"The model's rows alone: {self.model_micro_f1 or self.model_accuracy}.",
        ]
        wanted = f"at least {100 * self.precision:g}% right"
        if self.micro_f1:
            wanted = f"right in every label on at least {100 * self.precision:g}% of rows"
        if self.min_confidence is None:
            advice = "Label more rows, audit more, or lower the precision."
            return [*lines, f"No cut-off on confidence is shown to make them {wanted}. {advice}"]
        if not self.min_confidence:
            return [*lines, f"Taken together, they are {wanted}."]
        return [*lines, f"Those with a confidence of {self.min_confidence:g} or more are {wanted}."]

    def _search_findings(self) -> list[str]:
        found, left = self.n_relevant or 0, self.relevant_left or 0
        start = f"Relevant rows found: {found:,}."
        if not (self.n_open or self.pending or self.skipped):
            return [f"{start} Every row has been read."]
        most = f"at most {left:,} {'is' if left == 1 else 'are'}" if left else "none is"
        start += f" With 95% confidence, {most} left"
        if not found:
            return [f"{start}."]
        share = f", so at least {100 * found // (found + left)}% are found" if left else ""
        advice = "is reached, so you can stop" if self.should_stop else "is not shown yet, so go on"
        return [f"{start}{share}.", f"A recall of {100 * self.recall:g}% {advice}."]


class Sample:
    """The fixed rows on which the rounds' models are compared."""

    def __init__(self, X: Rows, rows: Indices) -> None:
        self._is_there = rows < n_rows(X)
        self._X, self._rows = X, rows[self._is_there]
        # Scattered rows are slow to take from a pool on disk, but wide ones are too large to keep.
        self._size = blocks_of(X)[0].stop
        self._kept: list[Rows] = []

    def predict(self, learner: Any) -> Array:
        """Return each row's answer, or None if the pool has lost the row."""
        starts = range(0, len(self._rows), self._size)
        parts = self._kept or (take(self._X, self._rows[at : at + self._size]) for at in starts)
        if len(starts) == 1:
            parts = self._kept = list(parts)
        predicted = np.full(len(self._is_there), None)
        answers = (np.ravel(as_answers(learner.predict(part), learner)) for part in parts)
        predicted[self._is_there] = list(chain(*answers))
        return predicted


def record_round(file: File, log: EventLog, predicted: Array) -> None:
    """Store the predictions of a model that knows the log's answers, in place of older ones."""
    latest = file.rounds(2)
    if latest and latest[-1].last_event >= log.last_answer:
        return
    before = [each for each in latest if each.round < log.n_rounds]
    old, new = _shared(file.predictions(before[-1]), predicted) if before else ((), ())
    changed = _share_changed(old, new, log.task) if len(old) else None
    file.put_round(Round(log.n_rounds, log.last_answer, len(log.answers), changed), predicted)


def _shared(old: Array, new: Array) -> tuple[Any, Any]:
    """Return the predictions on the rows that the pool had in both rounds."""
    is_shared = [a is not None and b is not None for a, b in zip(old, new, strict=True)]
    return old[is_shared], new[is_shared]


def _share_changed(old: Any, new: Any, task: str) -> float:
    if task != REGRESS:
        return float(np.mean(old != new))
    old, new = old.astype(float), new.astype(float)
    return float(np.mean(abs(old - new) > _MOVED * new.std()))


def drift_between(old: Array, new: Array, task: str = CLASSIFY) -> float:
    """Return one minus Cohen's kappa, and 1 for a model that gives every row the same answer.

    That is how much the two differ on the same row, as a share of how much they do on any two.
    """
    n = len(new)
    if task == REGRESS:
        old, new = old.astype(float), new.astype(float)
        # Each gap between neighbouring values counts for the pairs that lie on either side of it.
        values = np.sort(np.r_[old, new])
        a, b = (np.searchsorted(np.sort(each), values[:-1], "right") / n for each in (old, new))
        apart = float(np.diff(values) @ (a * (1 - b) + b * (1 - a)))
        return float(abs(old - new).mean() / apart) if apart else 1.0
    if task == MULTILABEL:
        before, after = Counter(chain(*old)), Counter(chain(*new))
        shared = sum(before[name] * count for name, count in after.items()) / n
        apart = before.total() + after.total() - 2 * shared
        return float(sum(map(len, old ^ new)) / apart) if apart else 1.0
    old_counts, new_counts = Counter(old.tolist()), Counter(new.tolist())
    by_chance = sum(old_counts[label] * count for label, count in new_counts.items()) / n**2
    return 1.0 if by_chance == 1 else float(np.mean(old != new) / (1 - by_chance))


def status_of(file: File, log: EventLog, labels: dict[int, Any]) -> Status:
    """Sum up the file. It needs no model."""
    rounds, drift, id_of = [] if file.get(SEARCH) else file.rounds(), None, log.pool.id_of
    earlier = [each for each in rounds[:-1] if each.n_answers <= LOOK_BACK * rounds[-1].n_answers]
    if earlier:
        old, new = _shared(file.predictions(earlier[-1]), file.predictions(rounds[-1]))
        drift = drift_between(old, new, log.task) if len(old) else None
    votes, classes = log.votes, file.get("classes") or []
    alpha, n_overlapping = agreement(each for key, each in votes.items() if key.guess is None)
    people = (name for each in votes.values() for name in {*each.opinions, *each.standing} if name)
    names = {MULTILABEL: chain.from_iterable(labels.values()), REGRESS: ()}
    counts = Counter(names.get(log.task, labels.values()))
    return Status(
        task=SEARCH if file.get(SEARCH) else log.task,
        n_labeled=len(labels),
        counts=dict.fromkeys(classes, 0) | dict(sorted(counts.items())),
        pending=[id_of(row) for row in log.awaited],
        guesses={id_of(row): q.guess for row, q in log.pending.items() if q.guess is not None},
        skipped=[id_of(row) for row in log.skipped],
        n_open=len(log.pool) - len({*labels, *log.pending, *log.skipped}),
        changes=[(each.n_answers, each.changed) for each in rounds if each.changed is not None],
        drift=drift,
        should_stop=drift is not None
        and drift < STOP_BELOW
        and rounds[-1].n_answers >= FEWEST_ANSWERS,
        conflicts=[id_of(question.index) for question, each in votes.items() if each.is_conflict],
        agreement=alpha,
        n_overlapping=n_overlapping,
        labelers=dict(Counter(sorted(people)).most_common()),
        deleted=list(map(id_of, log.labels_of_deleted())),
    )
