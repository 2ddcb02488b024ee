"""One request to a strategy, with the tools to answer it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from querykit._inputs.blocks import Chunks, Read
from querykit._inputs.concat import concat
from querykit._inputs.digests import digest_rows
from querykit._inputs.errors import BadRowsError, NoFeaturesError
from querykit._inputs.params import check_fits, make_rng
from querykit._inputs.rows import (
    indexable,
    is_lazy,
    is_partitioned,
    loaded,
    n_rows,
    row_width,
    subset,
    take,
    to_numpy,
)
from querykit._inputs.types import Array, Indices, Rows, Scores, Seed
from querykit.measures import label_margin, margin
from querykit.measures._labels import check_label_proba, combined
from querykit.measures._uncertainty import check_proba
from querykit.models._features import feature_model, unsupervised
from querykit.models._pipeline import PipelineAdapter
from querykit.selection._features import Matrix
from querykit.selection._herding import lacks_variety, weighted_sample
from querykit.selection._ranking import as_scores, highest, highest_of_blocks

Selection: TypeAlias = Callable[[Scores, int], Indices]
MARGIN = ("proba", "decision")
_PROBED_ROWS = 32
_BYTES_PER_WEIGHT = 40
#: The most numbers of a sample that are read at once.
_MOST_READ = 2**23
#: A sample that is mostly copies is drawn again this many times as large, up to so many numbers.
_GROWTH, _MOST_GROWN = 4, 2**23


class Batch(NamedTuple):
    """The answer to a query.

    Attributes
    ----------
    indices : ndarray of shape (k,)
        Distinct positions in the pool, best first.
    scores : ndarray of shape (k,)
        Their scores. Higher means more worth a label. The batch is not sorted by them.
    summary : object, optional
        What :meth:`QueryStrategy.score_pool` needs to score other rows as this pool was scored.
    """

    indices: Indices
    scores: Scores
    summary: Any = None


class Sample(NamedTuple):
    """Rows that stand for a weighted pool, in the order in which they win ties."""

    positions: Indices
    #: The weight that each stands for.
    shares: Array
    #: Their features, those of the labelled rows, and what scaled them.
    rows: Matrix
    labeled: Matrix | None
    scaler: Any


@dataclass(eq=False)
class Query:
    """A checked request for `k` rows of a pool. querykit builds it, and hands it to ``select``.

    Attributes
    ----------
    pool : rows
        The unlabelled rows, in the user's container. They may be on disk, so prefer the methods
        below to reading them yourself.
    k : int
        How many rows to choose: at least 1, and at most the size of the pool.
    model : ModelAdapter
        The model, behind any Pipeline's transformers. Its ``estimator`` is the last step itself.
    has_model : bool
        False before the model is fitted, a classifier on two classes. Then ask it for nothing.
    X_labeled, y_labeled : rows and ndarray, or None
        The labelled rows so far, if there are any. Several labels a row are a 0/1 matrix, which
        is sparse if they were given so.
    """

    pool: Rows
    k: int
    model: PipelineAdapter
    has_model: bool
    X_labeled: Rows | None
    y_labeled: Array | None
    #: The strategy's name and settings.
    _who: str = field(repr=False)
    _chunks: Chunks = field(repr=False)
    _seed: Seed = field(repr=False)
    _breaks_ties: bool = field(repr=False)
    _embed: Callable[[Rows], Any] | None = field(repr=False)
    #: Whether a table's own columns are to be measured, even if the model is a net.
    _prefers_columns: bool = field(default=False, repr=False)
    #: What gives the features, once that is known.
    _feature_model: PipelineAdapter | None = field(default=None, repr=False)
    #: Whether a pass over the pool gave every row the same answer.
    _is_tied: bool = field(default=False, repr=False)

    @property
    def target(self) -> str:
        """The kind of target: "classification", "multilabel" or "regression"."""
        return self.model.target

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator from the strategy's ``random_state``, which differs from round to round."""
        n_labels = 0 if self.X_labeled is None else n_rows(self.X_labeled)
        return make_rng(self._seed, n_rows(self.pool), n_labels)

    @cached_property
    def tie_order(self) -> Indices | None:
        """The order in which tied rows win under ``random_tie_break``, or else None."""
        if not self._breaks_ties:
            return None
        n = n_rows(self.pool)
        check_fits(8 * n, f"random_tie_break shuffles {n:,} positions", "Leave it off.")
        return self.rng.permutation(n)

    def map(self, function: Read, task: str = "Scoring") -> Array:
        """Call ``function(model, rows)`` on each chunk of the pool, and join the arrays.

        The chunks go to ``n_jobs`` threads, or to Dask's workers. `task` names the progress bar.
        """
        return self._watched(self._chunks.map(function, self.model, self.pool, task))

    def proba(self) -> Array:
        """Return the pool's checked probabilities, with shape (n_samples, n_classes).

        With several labels a row, each column is the probability of one label.
        """
        check = check_label_proba if self.target == "multilabel" else check_proba
        return self.map(lambda model, rows: check(model.predict_proba(rows)))

    def features(self) -> Matrix:
        """Return the pool's features: an array, or a sparse matrix if the model's are sparse.

        They come from the strategy's ``embed`` parameter if it has one, or else from the model.
        Before the first fit, a Pipeline's transformers are fitted on the pool for this. Columns
        of categories are turned into numbers.
        """
        return self._features_of(self.pool)

    def labeled_features(self) -> Matrix | None:
        """Return the labelled rows' features, or None if there are no such rows."""
        return None if self.X_labeled is None else self._features_of(self.X_labeled)

    def top(self, scores: ArrayLike, selection: Selection = highest) -> Batch:
        """Return the batch of the `k` highest scores. Ties follow ``random_tie_break``.

        `selection` is another rule from scores and k to positions, such as
        :func:`~querykit.selection.uniform_bins`.
        """
        values, order = as_scores(scores), self.tie_order
        _check_one_per_row(self._watched(values), self.pool, self._who)
        picks = selection(values, self.k) if order is None else selection(values[order], self.k)
        indices = picks if order is None else order[picks]
        return Batch(indices, values[indices])

    def draw(self) -> Batch:
        """Return a uniformly random batch, in which no row scores above another."""
        return Batch(self.rng.choice(n_rows(self.pool), self.k, replace=False), np.zeros(self.k))

    def progress(self, task: str, total: int) -> AbstractContextManager[Callable[[int], object]]:
        """Open a progress bar as the strategy's ``progress`` says. Tell it of each step done."""
        return self._chunks.bar(task, total)

    def _watched(self, values: Array) -> Array:
        # The last row settles most cases without a pass over all.
        if isinstance(values, np.ndarray) and np.array_equal(values[:1], values[-1:]):
            self._is_tied |= bool((values == values[:1]).all())
        return values

    def _top_of_chunks(self, score: Read) -> Batch:
        """Do ``top(map(score))`` without holding all scores."""
        # Dask's workers are sent whatever these functions refer to, and the query holds the pool.
        k, ends = self.k, set[float]()

        def shortlist(model: PipelineAdapter, rows: Rows, chunk: slice) -> tuple[Indices, Scores]:
            scores = score(model, rows)
            # The worst row goes along to show whether all rows tie.
            best = np.union1d(highest(scores, min(k, len(scores))), scores.argmin())
            return best + chunk.start, scores[best]

        def whole(model: PipelineAdapter, rows: Rows, chunk: slice) -> Scores:
            scores = score(model, rows)
            if len(ends) < 2:
                ends.update((scores.min(), scores.max()))
            return scores

        if not is_partitioned(self.pool):
            chunks = self._chunks.visit(whole, self.model, self.pool, "Scoring")
            batch = Batch(*highest_of_blocks(chunks, k))
            self._is_tied = len(ends) == 1
            return batch
        lists = self._chunks.visit(shortlist, self.model, self.pool, "Scoring")
        positions, scores = map(np.concatenate, zip(*lists, strict=True))
        best = highest(self._watched(scores), k)
        return Batch(positions[best], scores[best])

    def _check_weights_fit(self) -> None:
        n = n_rows(self.pool)
        check_fits(
            _BYTES_PER_WEIGHT * n,
            f"{self._who} holds a few numbers for each of {n:,} rows",
            "Query a random sample of the pool, or use TopRank, which keeps only the best rows.",
        )

    def _on(self, positions: Indices) -> "Query":
        """Return this query about the rows at ascending positions."""
        # Large rows, such as photographs, are read in chunks.
        gather = subset if len(positions) * row_width(self.pool) > _MOST_READ else take
        return replace(self, pool=gather(self.pool, positions))

    def _sample(
        self,
        weights: Array,
        features: "Callable[[Query], tuple[Matrix, Matrix | None, Any]]",
        max_rows: int | None,
    ) -> Sample:
        """Draw rows by weight. `features` is given them, and returns the last three fields."""
        while True:
            # Nobody expects a greedy method to give another batch each time.
            rng = make_rng(0 if self._seed is None else self._seed, len(weights))
            at, shares = weighted_sample(weights, self.k, max_rows, rng)
            try:
                rows, labeled, scaler = features(some := self._on(at))
            except BadRowsError as error:
                raise error if error.is_labeled else error.at(at[error.rows]) from None
            can_grow = len(at) < len(weights) and _GROWTH * (rows.size + 8 * len(at)) <= _MOST_GROWN
            if not (can_grow and lacks_variety(rows, labeled, self.k)):
                break
            max_rows = _GROWTH * len(at)
        self._feature_model = some._feature_model
        if self.tie_order is not None:
            order = np.argsort(np.argsort(self.tie_order)[at])
            rows, at, shares = rows[order], at[order], shares[order]
        return Sample(at, shares, rows, labeled, scaler)

    def _fall_back(self, scores: Scores | None = None) -> Batch:
        """Choose without distances: by `scores` with random ties, or at random. Copies go last."""
        n, k = n_rows(self.pool), self.k
        taken = set() if self.X_labeled is None else set(digest_rows(self.X_labeled).tolist())
        if scores is None:
            batch = self.draw()
            if len(set(digest_rows(take(self.pool, batch.indices)).tolist()) - taken) == k:
                return batch
        order = self.rng.permutation(n)
        if scores is not None:
            order = order[np.argsort(-scores[order], kind="stable")]
        is_new, n_read = np.zeros(n, dtype=bool), 0
        while n_read < n and is_new[:n_read].sum() < k:
            block = order[n_read : n_read + min(max(k, n_read), 2**16)]
            for place, digest in enumerate(digest_rows(take(self.pool, block)).tolist(), n_read):
                is_new[place] = digest not in taken
                taken.add(digest)
            n_read += len(block)
        places = np.r_[np.flatnonzero(is_new), np.flatnonzero(~is_new)[:k]][:k]
        found = np.zeros(k) if scores is None else scores[order[places]] * is_new[places]
        return Batch(order[places], found)

    def _embedder(self) -> tuple[PipelineAdapter, Read]:
        """Return the model that gives the features, and a function from its chunks to them."""
        embed, who = self._embed, self._who
        if self._feature_model is None and embed is None:
            model = self.model if self.has_model or not self.model.embeds else self._cold_model()
            self._feature_model = feature_model(model, self.pool, self._prefers_columns)

        def read(model: PipelineAdapter, rows: Rows) -> Matrix:
            features = model.embed(rows) if embed is None else embed(rows)
            features = features if sparse.issparse(features) else to_numpy(features)
            if features.shape[:1] != (n_rows(rows),):
                raise NoFeaturesError(
                    f"{who} needs one row of features for each of {n_rows(rows)} rows, and got "
                    f"shape {features.shape}. Pass as embed= a function that returns them."
                )
            return indexable(features)

        return self._feature_model or self.model, read

    def _cold_model(self) -> PipelineAdapter:
        rows = self.pool
        if self.model.transformers:
            rows = loaded(rows, f"Before its first fit, {self._who}")
            rows = rows if self.X_labeled is None else concat(self.X_labeled, rows)
        try:
            return unsupervised(self.model, rows)
        except ValueError as error:
            raise NoFeaturesError(
                f"The model's transformers cannot be fitted on the {n_rows(rows):,} rows that "
                f"distances are measured on: {error}"
            ) from error

    def _features_of(self, X: Rows, reduce: Callable[[Matrix], Matrix] = indexable) -> Matrix:
        """Return the features of all of `X`, unless its first rows show that they cannot fit."""
        is_plain = type(X) is type(self.pool) is np.ndarray and X.dtype.kind in "biuf"
        if is_plain and self._embed is None and not (self._feature_model or self.model).embeds:
            return reduce(X)
        X, (model, read) = indexable(X), self._embedder()
        if is_lazy(X):
            first = reduce(read(model, take(X, slice(_PROBED_ROWS))))
            values = first.data if sparse.issparse(first) else first
            # Distances are measured in float32 at least, and a sparse value has an index beside it.
            n_bytes = values.size * (max(4, values.itemsize) + 4 * sparse.issparse(first))
            check_fits(
                n_bytes / n_rows(first) * n_rows(X),
                f"{self._who} holds the features of all {n_rows(X):,} rows in memory",
                "Query a random sample of the pool, pass an embed= that returns fewer features, "
                "or use KCenter or TopRank, which read the pool in blocks.",
            )
        elif self._embed is not None or not model.embeds:
            return reduce(read(model, X))
        return indexable(self._chunks.map(lambda *at: reduce(read(*at)), model, X, "Embedding"))


def _check_one_per_row(scores: Array, rows: Rows, who: str) -> None:
    if len(scores) != n_rows(rows):
        raise ValueError(
            f"{who} gave {len(scores)} scores for {n_rows(rows)} rows. Return one score per row."
        )


@dataclass(frozen=True)
class Measure:
    """Scores in two steps: `read` each chunk of rows and, for some, `finish` the whole pool."""

    #: Returns what the measure keeps of each row. Without `finish`, that is its finite score.
    read: Read
    #: As in :class:`Requirements`.
    need: str | tuple[str, ...] = "proba"
    #: Returns the scores, given all that was read and the summary.
    finish: Callable[[Array, Any], Scores] | None = None
    #: Returns what `finish` must know of a pool to score other rows on its scale.
    summarise: Callable[[Array], Any] = field(default=lambda readings: None)
    #: The kinds of target that it serves, and what it needs of a regressor if that differs.
    targets: frozenset[str] = frozenset({"classification"})
    regression_need: str | tuple[str, ...] | None = None

    def then(self, step: Callable[[Scores], Scores]) -> "Measure":
        """Return the measure whose scores are these after a `step`."""
        read, finish = self.read, self.finish
        if finish is None:
            return replace(self, read=lambda model, rows: step(read(model, rows)))
        return replace(self, finish=lambda *given: step(as_scores(finish(*given))))

    def scores(self, readings: Array, summary: Any = None) -> Scores:
        """Return one score per row, on the scale of `summary` or else of these rows."""
        if self.finish is None:
            return readings
        summary = self.summarise(readings) if summary is None else summary
        return as_scores(self.finish(readings, summary))

    def batch(self, query: Query, selection: Selection = highest) -> Batch:
        """Score the pool, and select from it."""
        if selection is highest and query.tie_order is None and self.finish is None:
            return query._top_of_chunks(self.read)
        readings = query.map(self.read)
        summary = self.summarise(readings)
        return query.top(self.scores(readings, summary), selection)._replace(summary=summary)


def users_scores(score_rows: Read, who: str, inherited: Measure | None) -> Measure:
    """Return the measure of a strategy's own ``score_rows``, whose answers are checked."""

    def read(model: PipelineAdapter, rows: Rows) -> Scores:
        scores = as_scores(score_rows(model, rows))
        _check_one_per_row(scores, rows, who)
        return scores

    return Measure(read) if inherited is None else Measure(read, inherited.need)


def model_margin(
    model: PipelineAdapter, rows: Rows, *, bounded: bool = False, combine: str = "mean"
) -> Scores:
    """Return the margin of the probabilities, or else of the decision values."""
    if model.target == "multilabel":
        if model.offers("proba"):
            return label_margin(model.predict_proba(rows), combine=combine)
        # A mean of the gaps themselves would follow the labels that are surest.
        closeness = -np.abs(model.decision_function(rows))
        if combine == "max":
            return as_scores(np.exp(combined(closeness, combine)))
        return as_scores(combined(np.exp(closeness), combine))
    if model.offers("proba"):
        return margin(model.predict_proba(rows))
    values = model.decision_function(rows).astype(np.float64)
    if values.ndim == 1 or values.shape[1] == 1:
        gaps = np.abs(values.ravel())
    else:
        gaps = np.diff(np.sort(values, axis=1)[:, -2:]).ravel()
    return np.exp(-as_scores(gaps)) if bounded else 1 - as_scores(gaps)


def zeros(model: PipelineAdapter, rows: Rows) -> Scores:
    """Score every row 0."""
    return np.zeros(n_rows(rows))
