"""Choose the rows whose labels would say most about the model."""

from dataclasses import dataclass

from querykit._inputs.params import make_rng
from querykit._inputs.types import Scores
from querykit._query import Measure, Selection
from querykit.base import Batch, Query, ScoreStrategy
from querykit.measures._disagreement import DEFAULT_PASSES, streamed_bald
from querykit.strategies._measures import disagreement
from querykit.strategies._rank import check_power, power_selection


@dataclass(kw_only=True, eq=False, repr=False)
class Bald(ScoreStrategy):
    """Choose the rows on which plausible models are each sure, and disagree.

    The score is :func:`querykit.measures.bald`. Unlike entropy, it passes over rows that every
    model finds ambiguous. The other parameters and the methods are those of
    :ref:`every strategy <common>`.

    Parameters
    ----------
    source : {"auto", "members", "dropout", "trajectory"}, default="auto"
        Where the models come from: the members of a :class:`Committee`, a forest, or a bagging or
        voting classifier; passes of a skorch net with its dropout on; or the late epochs of a
        model that trains in epochs. "auto" takes the members if there are any, else the passes
        if the net has a dropout layer, else the epochs.
    n_passes : int, default=20
        How many dropout passes to make. `random_state` seeds their masks.
    power : float, optional
        Draw the batch by power sampling, as in :class:`TopRank`. 1 gives PowerBALD.

    References
    ----------
    Houlsby, Huszár, Ghahramani and Lengyel, "Bayesian Active Learning for Classification and
    Preference Learning". For dropout: Gal, Islam and Ghahramani, "Deep Bayesian Active Learning
    with Image Data".

    Examples
    --------
    >>> from sklearn.ensemble import ExtraTreesClassifier
    >>> X, y = [[0.0], [10.0], [1.0], [5.0], [9.0]], [0, 1, -1, -1, -1]
    >>> Bald(ExtraTreesClassifier(random_state=0)).fit(X, y).indices_
    array([3])
    """

    source: str = "auto"
    n_passes: int = DEFAULT_PASSES
    power: float | None = None

    _mask_seed = 0

    def check_params(self) -> None:
        check_power(self.power)

    def select(self, query: Query) -> Batch:
        # Drawn once and kept, so that every chunk and score_samples meet the same masks.
        seed = int(make_rng(self.random_state).integers(2**63))
        return ScoreStrategy.select(self._with_masks(seed), query)._replace(summary=seed)

    def score_pool(self, query: Query, summary: int) -> Scores:
        return ScoreStrategy.score_pool(self._with_masks(summary), query, None)

    def _with_masks(self, seed: int) -> "Bald":
        twin = self._with()
        twin._mask_seed = seed
        return twin

    def _measure(self) -> Measure:
        return disagreement(streamed_bald, self.source, self.n_passes, self._mask_seed)

    def _selection(self, query: Query) -> Selection:
        return power_selection(self.power, query)
