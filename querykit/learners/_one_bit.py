"""The learner that spends a budget of bits on labels and on yes/no questions."""

import copy
import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import ClassifierTags, Tags, TargetTags

from querykit._inputs.concat import concat
from querykit._inputs.digests import digest_rows
from querykit._inputs.errors import logger, rows_at
from querykit._inputs.labels import as_labels, n_classes, narrow
from querykit._inputs.params import check_pool_size, make_rng
from querykit._inputs.rows import check_same_names, copy_rows, indexable, n_rows, take
from querykit._inputs.tensors import for_numpy
from querykit._inputs.types import Array, Estimator, Indices, Rows, Seed
from querykit.learners._answers import Answers
from querykit.learners._base import Learner, Untrained, few_labels_explained, warn_of_forgetting
from querykit.learners._one_bit_guesses import guess_questions, in_all_columns
from querykit.learners._one_bit_ledger import Ledger
from querykit.learners._one_bit_questions import ClassList, Question, pair_up
from querykit.learners._one_bit_training import Lesson, train
from querykit.models._estimator import FitOptions
from querykit.models._fitting import predict_with
from querykit.models._pipeline import (
    PipelineAdapter,
    adapter_of,
    as_estimator,
    has_method,
    is_net,
    model_of,
)
from querykit.models._rollback import rolled_back_on_error
from querykit.strategies import TopRank


class OneBitLearner(Learner):
    """Spend a budget of bits on full labels and on questions of the form "is it this class?".

    Among C classes a full label costs ``log2(C)`` bits, and a yes or no costs one. A yes is a
    label. A no rules a class out for that row, and training uses it.
    :doc:`/one_bit` has an example.

    Parameters
    ----------
    estimator : estimator
        A classifier with ``predict_proba``, a Pipeline or a skorch net. It is trained in place,
        so give each learner its own. A semi-supervised one also gets the unlabelled rows.
    X_pool : array-like, sparse matrix, DataFrame, list, tensor or dict
        The rows to ask about. They are not copied, so leave them as they are.
    budget : float
        The bits to spend in all. The attribute may be raised later.
    classes : array-like, optional
        Every class that a row can have. They set the price of a label, and C - 1 noes are taken
        for the class that is left. The default is the estimator's own list, if it has one, or
        else the classes of `y_training`.
    X_training, y_training : array-like, optional
        The first labelled rows, which are free. Keep them out of the pool.
    full_share : float, default=0.25
        The share of the bits that goes to full labels: 0 asks only for yes or no, and 1 only for
        labels. With no model to guess yet, any share above 0 asks only for labels.
    query_strategy : strategy or callable, optional
        Picks the rows for full labels. The default is ``TopRank(measure="margin")``; the paper's
        is ``FusedFlipQuery()``.
    use_noes : bool, default=True
        Train on the noes too. ``nn.MeanTeacherClassifier`` takes them as negative labels. Other
        estimators take them as soft targets over the classes still allowed, in a second fit.
    random_state : int, RandomState or Generator, optional
        Seed for ties, for a skorch net's training, and for a strategy that has none of its own.

    References
    ----------
    "Vibration-based Uncertainty Estimation for Learning from Limited Supervision", on mix
    annotation.
    """

    _kind = "bits"
    _way_to_labels = "Ask for more with ask(bits, strategy=RandomQuery())."

    def __init__(
        self,
        estimator: Estimator,
        X_pool: Rows,
        *,
        budget: float,
        classes: Any = None,
        X_training: Rows | None = None,
        y_training: Any = None,
        full_share: float = 0.25,
        query_strategy: Callable[..., Any] | None = None,
        use_noes: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.estimator = as_estimator(estimator)
        self.X_pool = indexable(X_pool)
        self.budget = budget
        self.full_share = full_share
        self.query_strategy = (
            TopRank(measure="margin") if query_strategy is None else query_strategy
        )
        self.use_noes = use_noes
        self.random_state = random_state
        self._adapter = adapter_of(self.estimator)
        #: How many answers the latest fit knew, or None before the first.
        self._n_trained_on: int | None = None
        self._check_params()
        check_pool_size(n_rows(self.X_pool))
        check_same_names(None, self.X_pool)
        if (X_training is None) != (y_training is None):
            raise ValueError("X_training and y_training go together: pass both or neither.")
        self._first_X = take(self.X_pool, slice(0)) if X_training is None else indexable(X_training)
        self._first_X = copy_rows(self._first_X)
        labels = as_labels([] if y_training is None else y_training, n_rows(self._first_X))
        known = ClassList(self._default_classes(labels) if classes is None else classes)
        self._first_y = known.labels[[known.code(label, "A first label") for label in labels]]
        self._ledger = Ledger(known, n_rows(self.X_pool))
        # Refuses a pool whose columns differ before any bit is spent on it.
        self._with_first(np.arange(1))
        self._train(is_first=True)
        if classes is None:
            self._warn_of_spare_outputs()

    def ask(self, bits: float | None = None, *, strategy: Any = None) -> list[Question]:
        """Plan one stage of questions, each about another row, with the full labels first.

        They are :attr:`pending` until they are told or released. Meanwhile their bits are held
        back, and their rows are not asked about again.

        Parameters
        ----------
        bits : float, optional
            The most that the stage may cost. It never costs more than is left, which is the
            default. The model learns between stages, so several do better than one.
        strategy : strategy or callable, optional
            Picks this stage's rows for full labels, in the place of `query_strategy`.

        Returns
        -------
        questions : list of Question
            Empty once the budget or the pool has run out.
        """
        try:
            questions = self._plan(bits, strategy=strategy)
        except ValueError as error:
            if strategy is None or not hasattr(error, "model_message"):
                raise
            # The model lacks labels, and this is the way to more.
            questions = self._plan(bits, True, strategy=strategy)
        self._ledger.pending.update(zip(questions, questions, strict=True))
        return questions

    def tell(
        self, questions: Question | Iterable[Question], answers: Any, *, refit: bool = True
    ) -> None:
        """Take answers, pay for them, and train.

        If one answer is refused, all are, and nothing changes. If training fails or is
        interrupted, the model is as it was and the answers are kept, since someone has given them.

        Answers may come in any order and in parts, and one that is told again costs nothing.
        Questions that this learner did not ask are taken too while the budget lasts, which is how
        a new learner replays another's :attr:`history`.

        Parameters
        ----------
        questions : Question or list of Question
        answers : answer or list of answers
            For a guess, True or False, or the text "yes", "no", "true" or "false". For any other
            question, the label. None, NaN or blank text skips a question: it costs nothing, and
            its row is not asked about again.
        refit : bool, default=True
            If False, only store the answers, for a later :meth:`tell` or :meth:`refit`.
        """
        self._check_params()
        ledger = self._ledger.copy()
        for question, answer in pair_up(questions, answers):
            ledger.record(question, answer)
        if len(ledger.paid) > len(self._ledger.paid) and not ledger.fits(self.budget):
            raise ValueError(
                f"These answers would bring the bits spent to {ledger.price(ledger.paid):g}, with "
                f"{ledger.price(ledger.pending):g} held for pending questions, and the budget is "
                f"{self.budget:g}. Raise learner.budget, or release pending questions."
            )
        self._ledger = ledger
        if refit and self._n_trained_on != len(ledger.paid):
            try:
                self._train()
            except BaseException as error:
                error.add_note("The answers are stored. Call learner.refit() to train on them.")
                raise

    def release(self, questions: Question | Iterable[Question] | None = None) -> None:
        """Withdraw pending questions, by default all, to free their bits and their rows."""
        ledger = self._ledger
        listed = [questions] if isinstance(questions, Question) else questions
        for question in [*(ledger.pending if listed is None else map(ledger.checked, listed))]:
            ledger.pending.pop(question, None)

    def refit(self) -> None:
        """Train on all answers so far."""
        self._check_params()
        self._train()

    def predict(self, X: Rows) -> Any:
        """Return a label for each row. The answers about a row of the pool do not overrule it."""
        sole = self._sole_class(X)
        if sole is not None:
            return np.repeat(sole, n_rows(indexable(X)))
        return predict_with(self.estimator, self._adapter, "predict", X)

    def predict_proba(self, X: Rows) -> Array:
        """Return each row's probabilities, with one column per entry of :attr:`classes_`."""
        sole = self._sole_class(X)
        if sole is not None:
            return np.tile(self.classes_ == sole, (n_rows(indexable(X)), 1)).astype(np.float64)
        model = self._model()
        return in_all_columns(model.predict_proba(X), model, self._ledger.classes)

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy."""
        predicted = self.predict(X)
        labels = narrow(as_labels(y, len(predicted)))
        return float(accuracy_score(labels, predicted, sample_weight=for_numpy(sample_weight)))

    @property
    def classes_(self) -> Array:
        """Every class, sorted, whether or not a row has it yet."""
        return self._ledger.classes.labels.copy()

    @property
    def bits_spent(self) -> float:
        """The price of the answers so far."""
        return self._ledger.price(self._ledger.paid)

    @property
    def bits_left(self) -> float:
        """The budget less the bits spent. Pending questions will be paid out of it."""
        return self.budget - self.bits_spent

    @property
    def pending(self) -> list[Question]:
        """The questions that await an answer, oldest first."""
        return list(self._ledger.pending)

    @property
    def history(self) -> dict[Question, Any]:
        """Each question that was told, with its answer: True, False, a label, or None."""
        return dict(self._ledger.answers)

    @property
    def labeled_indices(self) -> Indices:
        """The positions, ascending, of the pool's rows that have a label."""
        return self._ledger.labeled()[0]

    @property
    def X_training(self) -> Rows | None:
        """The first rows, then those at :attr:`labeled_indices`; None while there are none."""
        return self._with_first(self.labeled_indices) if len(self.y_training) else None

    @property
    def y_training(self) -> Array:
        """The labels of :attr:`X_training`."""
        return np.concatenate([self._first_y, self._ledger.labeled()[1]])

    def _plan(
        self, bits: float | None, model_free: bool = False, /, *, strategy: Any = None
    ) -> list[Question]:
        self._check_params()
        if bits is not None:
            _check_bits(bits, "bits")
        if not model_free:
            self._fit_if_never()
        ledger, rows, rng = self._ledger, self._ledger.open_rows(), self._rng()
        model = self._model() if not model_free and self._model().is_ready(self.X_pool) else None
        share = self.full_share if model or not self.full_share else 1
        n_full, n_guesses = ledger.split(self.budget, bits, share)
        full = rows[:0]
        if k := min(n_full, len(rows)):
            params = {"n_instances": k} | ({} if strategy is None else {"strategy": strategy})
            pool = take(self.X_pool, rows)
            with rows_at(rows):
                if model_free:
                    chosen = Untrained(self, self.X_training, self.y_training).query(pool, **params)
                else:
                    chosen = self._query(pool, (), params, False, lambda: rng)
            full = rows[np.ravel(chosen[0])[:k]]
        n_answers = len(ledger.paid)
        questions = [Question(int(row), asked_after=n_answers) for row in full]
        others = np.setdiff1d(rows, full)
        with self._failure_explained():
            return questions + guess_questions(model, self.X_pool, others, n_guesses, ledger, rng)

    def _join(self, log: Answers, classes: list[Any] | None) -> list[Any] | None:
        if self.X_pool is not log.X and not np.array_equal(digest_rows(self.X_pool), log.digests):
            raise ValueError(
                "The OneBitLearner's pool is not the campaign's. Give both the same rows in the "
                "same order."
            )
        own = self._known_labels()
        if classes is not None and set(classes) != set(own):
            raise ValueError(
                f"The OneBitLearner's classes are {own}, not {classes}. Give the list to the "
                "learner, since it sets the price of a label."
            )
        return own

    def _known_labels(self) -> list[Any]:
        return self._ledger.classes.values

    def _labels_from(self, log: Answers, new: dict[Question, Any]) -> dict[int, Any]:
        ledger = self._ledger.replayed(log, new)
        # What was asked was within the budget then, and someone has worked for it.
        is_extra = new and new.keys() - log.answers.keys() - {*log.by_code.values()}
        if is_extra and not ledger.fits(self.budget):
            raise ValueError(
                "Answers that were not asked for cost bits too, and these would exceed the budget "
                f"of {self.budget:g}. Raise learner.budget, or give free labels as its X_training."
            )
        return {row: ledger.classes.values[code] for row, code in ledger.labels.items()}

    def _follow(self, log: Answers) -> dict[Question, Any]:
        told = {q: answer for q, answer in self._ledger.given.items() if q not in log.answers}
        ledger = self._ledger.replayed(log, told)
        # What was told to the learner directly stays until the campaign has stored it.
        if not told:
            if self._n_trained_on is not None and ledger.given != self._ledger.given:
                # No count of answers, since a correction leaves their number as it was.
                self._n_trained_on = -1
            self._ledger = ledger.copy()
        return told

    def _learn(self, log: Answers) -> None:
        self.tell([], [])

    def _propose(
        self, log: Answers, amount: Any, params: dict[str, Any], model_free: bool
    ) -> list[Question]:
        return self._plan(amount, model_free, **params)

    def _check_params(self) -> None:
        _check_bits(self.budget, "budget")
        share = self.full_share
        if isinstance(share, bool) or not (isinstance(share, Real) and 0 <= share <= 1):
            raise ValueError(f"full_share must be a share of the bits from 0 to 1, not {share!r}.")
        if isinstance(self.estimator, type) or not has_method(self.estimator, "proba"):
            raise ValueError(
                f"OneBitLearner guesses by probability, and {self.estimator!r} is no classifier "
                "object with predict_proba. Wrap one that lacks it in CalibratedClassifierCV."
            )
        self._window()

    def _default_classes(self, first_labels: Array) -> Any:
        adapter = self._model().last
        declared = getattr(adapter.estimator, "classes", None)
        if declared is not None:
            return declared
        if adapter.is_fitted() and adapter.classes_ is not None:
            if not len(first_labels):
                return adapter.classes_
            if getattr(adapter.estimator, "warm_start", False):
                return [*adapter.classes_, *first_labels]
        if len(first_labels):
            return first_labels
        raise ValueError("With no first labels, the classes are unknown. List them in classes=.")

    def _warn_of_spare_outputs(self) -> None:
        model, row = self._model(), take(self._first_X, slice(1))
        if is_net(model.estimator) and n_rows(row) and model.is_ready(row):
            model.predict_proba(row)
            if (n_outputs := getattr(model.last, "_n_outputs", 0)) > len(self.classes_):
                logger.warning(
                    "The net has %d outputs, and the first labels %d classes. If there are more, "
                    "list them in classes=, or noes will be taken for wrong labels.",
                    n_outputs,
                    len(self.classes_),
                )

    def _window(self, model: PipelineAdapter | None = None) -> float | None:
        self._strategy()
        return super()._window(model) if self.full_share > 0 else None

    def _rng(self) -> np.random.Generator:
        return make_rng(self.random_state, len(self._ledger.paid), len(self._ledger.open_rows()))

    def _with_first(self, rows: Indices) -> Rows:
        if not len(rows):
            return copy_rows(self._first_X)
        bought = take(self.X_pool, rows)
        return concat(self._first_X, bought) if len(self._first_y) else bought

    def _train(self, *, is_first: bool = False) -> None:
        ledger = self._ledger
        rows, labels = ledger.labeled()
        y = np.concatenate([self._first_y, labels])
        if n_classes(y) < 2:
            return
        if self._n_trained_on is None and not is_first:
            warn_of_forgetting(self._model(), y)
        rng = make_rng(self.random_state, len(ledger.paid))
        seed = None if self.random_state is None else int(rng.integers(2**63))
        options = FitOptions(self._window(), use_all_labels=True, seed=seed)
        noes = sorted(ledger.refused.keys() - ledger.labels.keys()) if self.use_noes else []
        lesson = Lesson(self._with_first(rows), y, self.X_pool, ledger, np.array(noes, np.intp))
        with rolled_back_on_error(self.estimator), few_labels_explained(y, self._way_to_labels):
            self._adapter = train(self.estimator, lesson, options, self._adapter)
        self._n_trained_on = len(ledger.paid)

    def _model(self) -> PipelineAdapter:
        return model_of(self.estimator, self._adapter)

    def _has_model(self) -> bool:
        is_ours = self._n_trained_on is not None and self._adapter is adapter_of(
            self.estimator, self._adapter
        )
        return is_ours or self._model().is_ready(self.X_pool)

    def _fit_if_never(self) -> None:
        if not self._has_model():
            self._train()

    def _sole_class(self, X: Rows) -> Array | None:
        """Prepare to predict, and return the class to predict where there is no model for it."""
        check_same_names(self.X_pool, X)
        self._fit_if_never()
        if self._has_model():
            return None
        if not len(self.y_training):
            raise NotFittedError("The learner has no label yet. Call ask and tell first.")
        return self.y_training[:1]

    def __repr__(self) -> str:
        return (
            f"<OneBitLearner: {self.bits_spent:g} of {self.budget:g} bits spent, "
            f"{len(self.y_training)} labels, {len(self.pending)} questions pending>"
        )

    def __sklearn_clone__(self) -> Self:
        """Return an unfitted learner with the same answers, which trains when first used."""
        twin = copy.copy(self)
        twin.estimator = clone(self.estimator)
        twin.query_strategy = clone(self.query_strategy, safe=False)
        twin.random_state = copy.deepcopy(self.random_state)
        twin._adapter, twin._n_trained_on = adapter_of(twin.estimator), None
        twin._ledger = self._ledger.copy()
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return len(self.y_training) > 0 or self._has_model()

    def __sklearn_tags__(self) -> Tags:
        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())


def _check_bits(bits: Any, name: str) -> None:
    if isinstance(bits, bool) or not (isinstance(bits, Real) and 0 <= float(bits) < math.inf):
        raise ValueError(f"{name} must be a finite number of bits, 0 or more, not {bits!r}.")
