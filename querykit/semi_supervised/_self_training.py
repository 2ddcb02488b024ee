"""Self-training on the rows whose predictions vibrate least."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from querykit._devices import deep_copy
from querykit._inputs.blocks import Chunks
from querykit._inputs.errors import logger, rows_at
from querykit._inputs.labels import accuracy_where_labeled, as_labels, is_missing, split_by_label
from querykit._inputs.params import check_count, is_count, is_fraction, make_rng
from querykit._inputs.rows import check_features, indexable, n_rows, take, to_numpy
from querykit._inputs.types import Array, Estimator, Indices, Rows, Scores, Seed
from querykit._query import Measure
from querykit.base import Requirements
from querykit.measures import fused_vibration
from querykit.measures._stages import MIN_EPOCHS
from querykit.models._estimator import EstimatorAdapter, FitOptions
from querykit.models._fitting import MetaClassifier, fit_in_place, predict_with
from querykit.models._pipeline import is_net, model_of, split_pipeline
from querykit.models._semi import last_step_prefix, takes_unlabeled, with_blanks
from querykit.models._trajectory import TrajectoryClassifier
from querykit.models._window import DEFAULT_WINDOW, LateEpochs, check_window, window_length
from querykit.selection._ranking import as_scores
from querykit.strategies._measures import MeasureLike, resolve_measure

#: Row ``positions[i]`` is not of class ``labels[i]``.
Negatives: TypeAlias = tuple[Any, Any]


@dataclass(eq=False, repr=False)
class VibrationSelfTraining(ClassifierMixin, MetaEstimatorMixin, MetaClassifier, BaseEstimator):  # type: ignore[misc]
    """Train, then in cycles pseudo-label the least uncertain unlabelled rows, and train on.

    Each cycle chooses its pseudo-labels anew, and none replaces a real label.

    Parameters
    ----------
    estimator : estimator
        A classifier or Pipeline; for a measure of trajectories, one that trains in epochs. A
        semi-supervised one also gets the rows that are left unlabelled. A skorch net goes on from
        its weights in each cycle; any other estimator's ``fit`` is called again.
    measure : str or callable, default="fused_vibration"
        Any measure that :class:`TopRank` takes. The rows with the lowest scores are labelled.
    share : float, default=0.2
        The share of the unlabelled rows that the first cycle labels. On CIFAR-10 the paper takes
        0.2, 0.4 and 0.6 for 1,000, 2,000 and 4,000 labels.
    growth : float, default=0.05
        What each further cycle adds to that share, up to 1.
    n_cycles : int, default=4
        The fits that follow the first.
    cycle_epochs : int, optional
        For a net, the epochs of each cycle, in place of its ``max_epochs``. The epochs of a
        :class:`~querykit.nn.MeanTeacherClassifier` keep the length they had in the first fit, so
        it takes as many steps as it would alone in ``max_epochs + n_cycles * cycle_epochs`` epochs.
    per_class : bool or "equal", default=False
        Take the share from each predicted class, so that a hard class is not left out. "equal"
        takes equally many rows from each, or all of a class that has fewer. That keeps a class
        from growing on its own mistakes, and suits classes of about the same size.
    weighted : bool, default=True
        Weight each unlabelled row's loss by 1 - minmax(score), if the estimator's ``fit`` takes
        ``unlabeled_weight``.
    window : float or int, default=0.5
        The last epochs of each fit that make its trajectory, as in :class:`TrajectoryClassifier`.
        If `estimator` is one of those, its own window holds.
    missing_label : object, default=-1
        Marks an unlabelled row, as None and NaN do. The default gives way to a net's own.
    random_state : int, RandomState or Generator, optional
        Seed for an estimator that has none of its own.

    Attributes
    ----------
    estimator_ : estimator
        The trained clone.
    classes_ : ndarray of shape (n_classes,)
        The label of each probability column.
    pseudo_indices_ : list of ndarray
        For each cycle, the positions in X of the rows that it labelled, lowest score first.
    pseudo_labels_ : list of ndarray
        For each cycle, the labels that it gave them.

    References
    ----------
    "Vibration-based Uncertainty Estimation for Learning from Limited Supervision", section 3.4.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neural_network import MLPClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> y[np.arange(150) % 3 > 0] = -1
    >>> model = VibrationSelfTraining(MLPClassifier(max_iter=20), random_state=0).fit(X, y)
    >>> [len(labels) for labels in model.pseudo_labels_]
    [20, 25, 30, 35]
    """

    estimator: Estimator
    _: KW_ONLY
    measure: MeasureLike = "fused_vibration"
    share: float = 0.2
    growth: float = 0.05
    n_cycles: int = 4
    cycle_epochs: int | None = None
    per_class: bool | Literal["equal"] = False
    weighted: bool = True
    window: float = DEFAULT_WINDOW
    missing_label: Any = -1
    random_state: Seed = None

    _semi_supervised = True

    @classmethod
    def balanced(cls, estimator: Estimator, **changes: Any) -> Self:
        """Return self-training with the settings for few labels and classes of about one size.

        They are ``per_class="equal"``, fused vibration with ``mu=2``, and 14 cycles, so keep each
        fit short. `changes` are any other parameters. :doc:`/semi_supervised` shows a net for it.
        """
        measure = partial(fused_vibration, mu=2)
        return replace(cls(estimator, measure=measure, per_class="equal", n_cycles=14), **changes)

    def fit(self, X: Rows, y: Any, *, negative_labels: Negatives | None = None) -> Self:
        """Train a clone of the estimator. With no unlabelled rows there are no cycles.

        `negative_labels` go to each fit of a :class:`~querykit.nn.MeanTeacherClassifier`, and no
        row gets a pseudo-label that they rule out.
        """
        self._fit(X, y, FitOptions(), negative_labels=negative_labels)
        return self

    def _fit(self, X: Rows, y: Any, options: FitOptions, **fit_params: Any) -> None:
        negatives = fit_params.pop("negative_labels", None)
        if fit_params:
            raise ValueError(
                f"{type(self).__name__} takes no fit parameter but negative_labels. Leave out "
                f"{list(fit_params)}."
            )
        measure, reads_epochs = self._checked_measure()
        X = indexable(X)
        marker = None if options.only_blanks_are_missing else self._marker()
        n = n_rows(X)
        labeled, unlabeled, labels = split_by_label(as_labels(y, n), n, marker)
        if not len(labeled):
            raise ValueError(
                f"None of the {n} rows has a label. Label a few of each class, and mark only the "
                f"others with {marker!r}."
            )
        check_features(self, X, reset=True)
        records = reads_epochs or not isinstance(options.window, LateEpochs | None)
        trainer = _Trainer(
            self.estimator,
            replace(options, window=self.window if records else None),
            make_rng(options.seed if self.random_state is None else self.random_state),
            negatives,
            (self.estimator_, self._adapter) if hasattr(self, "estimator_") else None,
        )
        trainer.fit(X, labeled, labels)
        chosen, pseudo_labels = [], []
        pool = take(X, unlabeled)
        for cycle in range(self.n_cycles if len(unlabeled) else 0):
            with rows_at(unlabeled):
                scores, predicted = trainer.score_and_predict(pool, measure)
            share = min(1.0, self.share + cycle * self.growth)
            groups = predicted if self.per_class else None
            n_equal = len(np.union1d(labels, predicted)) if self.per_class == "equal" else None
            places = lowest_share(scores, share, groups, n_equal)
            places = places[~_is_ruled_out(unlabeled[places], predicted[places], negatives)]
            chosen.append(unlabeled[places])
            pseudo_labels.append(predicted[places])
            weights = np.ones(n)
            weights[unlabeled] = 1 - (scores - scores.min()) / (np.ptp(scores) or 1)
            trainer.resume(self.cycle_epochs)
            trainer.fit(
                X,
                np.concatenate([labeled, chosen[-1]]),
                np.concatenate([labels, pseudo_labels[-1]]),
                weights if self.weighted else None,
            )
        self.estimator_, self._adapter = trainer.estimator, trainer.adapter
        self.pseudo_indices_, self.pseudo_labels_ = chosen, pseudo_labels

    def _marker(self) -> Any:
        if self.missing_label != -1:
            return self.missing_label
        return getattr(model_of(self.estimator).estimator, "_marker", -1)

    def _checked_measure(self) -> tuple[Measure, bool]:
        """Refuse bad settings before training. Return the measure, and whether it reads epochs."""
        model, measure = model_of(self.estimator), resolve_measure(self.measure)
        check_window(self.window)
        who = f"{type(self).__name__} with this measure"
        reads_epochs = bool(Requirements(needs={measure.need})._check(model, who))
        if not (is_fraction(self.share) or self.share == 1):
            raise ValueError(f"share must be above 0 and at most 1, not {self.share!r}.")
        if not (isinstance(self.growth, Real) and 0 <= float(self.growth) <= 1):
            raise ValueError(f"growth must be a share from 0 to 1, not {self.growth!r}.")
        check_count(self.n_cycles, "n_cycles")
        if isinstance(self.per_class, str) and self.per_class != "equal":
            raise ValueError(f'per_class must be True, False or "equal", not {self.per_class!r}.')
        if self.cycle_epochs is not None:
            if not (is_count(self.cycle_epochs) and is_net(model.estimator)):
                raise ValueError(
                    "cycle_epochs must be a count of epochs for a skorch net, or None, not "
                    f"{self.cycle_epochs!r} for {model.last._name()}."
                )
            if reads_epochs:
                self._check_cycle_length(self.cycle_epochs)
        return measure, reads_epochs

    def _check_cycle_length(self, n_epochs: int) -> None:
        last = split_pipeline(self.estimator)[1]
        window = last.window if isinstance(last, TrajectoryClassifier) else self.window
        check_window(window)
        if (length := window_length(window, n_epochs)) < MIN_EPOCHS:
            raise ValueError(
                f"A trajectory needs at least {MIN_EPOCHS} epochs, and window={window} keeps "
                f"{length} of cycle_epochs={n_epochs}. Raise one of the two."
            )

    def predict(self, X: Rows) -> Any:
        """Return the final model's label for each row."""
        return self._predict("predict", X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Rows) -> Any:
        """Return the final model's class probabilities."""
        return self._predict("predict_proba", X)

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label."""
        predicted, marker = self.predict(X), self._marker()
        is_class = is_missing(self.classes_, marker).any()
        return accuracy_where_labeled(predicted, y, None if is_class else marker, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def lowest_share(
    scores: Scores, share: float, groups: Array | None = None, n_equal: int | None = None
) -> Indices:
    """Return the positions of the `share` of lowest scores, in each group if any, lowest first.

    With `n_equal`, every group counts as one of so many equal parts of the rows.
    """
    order = np.argsort(scores, kind="stable")
    in_order = np.zeros(len(order)) if groups is None else groups[order]
    is_chosen = np.zeros(len(order), dtype=bool)
    for group in np.unique(in_order):
        places = np.flatnonzero(in_order == group)
        size = len(order) / n_equal if n_equal else len(places)
        is_chosen[places[: max(1, math.floor(share * size + 0.5))]] = True
    return order[is_chosen]


def _is_ruled_out(rows: Indices, labels: Array, negatives: Negatives | None) -> Array:
    """Mark the rows whose label is among their negative ones."""
    if negatives is None:
        return np.zeros(len(rows), dtype=bool)
    known = set(zip(*(to_numpy(part).tolist() for part in negatives), strict=True))
    return np.array([pair in known for pair in zip(rows.tolist(), labels.tolist(), strict=True)])


class _Trainer:
    """A copy of an estimator, through the fits of one self-training."""

    def __init__(
        self,
        estimator: Estimator,
        options: FitOptions,
        rng: np.random.Generator,
        negatives: Negatives | None,
        latest: tuple[Estimator, EstimatorAdapter | None] | None,
    ) -> None:
        given = model_of(estimator).last
        self._params: dict[str, Any] = {}
        if negatives is not None:
            if not has_fit_parameter(given.estimator, "negative_labels"):
                raise ValueError(
                    f"{given._name()} cannot learn from negative_labels. Leave them out, or use "
                    "nn.MeanTeacherClassifier."
                )
            if not takes_unlabeled(estimator):
                raise ValueError(
                    "negative_labels are about unlabelled rows, and a step of the Pipeline needs a "
                    "label on every row. Leave out that step, or the negative labels."
                )
            self._params[last_step_prefix(estimator) + "negative_labels"] = negatives
        resumes = options.resume and is_net(given.estimator)
        is_warm = resumes or getattr(given.estimator, "warm_start", False)
        self.adapter: EstimatorAdapter | None = None
        if latest and is_warm and is_net(given.estimator):
            self.estimator, self.adapter = deep_copy(latest)
            # The latest fit's cycles changed these.
            for name in {"max_epochs", "steps_per_epoch"} & vars(given.estimator).keys():
                setattr(self._last_step, name, getattr(given.estimator, name))
        else:
            is_pretrained = is_warm and given.is_fitted()
            self.estimator = deep_copy(estimator) if is_pretrained else clone(estimator)
            resumes = resumes and is_pretrained
        self._options = replace(
            options, resume=resumes, use_all_labels=True, only_blanks_are_missing=True
        )
        self._rng, self._has_cycled = rng, False
        if not is_net(self._last_step) and getattr(self._last_step, "random_state", 0) is None:
            self._last_step.set_params(random_state=int(rng.integers(2**32)))

    @property
    def _last_step(self) -> Estimator:
        return model_of(self.estimator, self.adapter).estimator

    def fit(self, X: Rows, rows: Indices, labels: Array, weights: Array | None = None) -> None:
        """Train with `labels` for the given `rows`, and on the others if the estimator can."""
        params = dict(self._params)
        if takes_unlabeled(self.estimator):
            y = with_blanks(labels[:0], n_rows(X))
            y[rows] = labels
            if weights is not None and has_fit_parameter(self._last_step, "unlabeled_weight"):
                params["unlabeled_weight"] = weights
        else:
            order = np.argsort(rows)
            X, y = take(X, rows[order]), labels[order]
        options = replace(self._options, seed=int(self._rng.integers(2**63)))
        self.adapter = fit_in_place(self.estimator, X, y, options, self.adapter, **params)

    def resume(self, n_epochs: int | None) -> None:
        """Let a net's next fit start from its weights, for `n_epochs` if given."""
        net = self._last_step
        if not is_net(net):
            return
        is_held_out = "valid_ds" in getattr(net.train_split, "keywords", ())
        if not (self._has_cycled or is_held_out) and "valid_loss" in net.history[-1]:
            logger.warning(
                "The net's train_split will draw pseudo-labels too, so validation will mostly "
                "measure its agreement with itself. Give it a predefined_split."
            )
        self._options, self._has_cycled = replace(self._options, resume=True), True
        net.max_epochs = n_epochs or net.max_epochs
        if getattr(net, "steps_per_epoch", 0) is None:
            # An epoch would shrink with every row that gets a pseudo-label.
            net.steps_per_epoch = net.steps_per_epoch_

    def score_and_predict(self, pool: Rows, measure: Measure) -> tuple[Scores, Array]:
        """Return each row's score and predicted label."""
        chunks = Chunks(measure.need == "trajectory", n_jobs=None, progress=False)
        readings = chunks.map(measure.read, model_of(self.estimator, self.adapter), pool, "Scoring")
        scores = as_scores(measure.scores(readings))
        return scores, to_numpy(predict_with(self.estimator, self.adapter, "predict", pool))
