"""Query strategies: estimators that choose the rows worth a label."""

from querykit.strategies._auto import AutoQuery
from querykit.strategies._badge import Badge
from querykit.strategies._bald import Bald
from querykit.strategies._clue import Clue
from querykit.strategies._greedy import GreedySampling
from querykit.strategies._herding import MaxHerding, UncertaintyHerding
from querykit.strategies._k_center import KCenter
from querykit.strategies._prob_cover import ProbCover
from querykit.strategies._random import RandomQuery
from querykit.strategies._rank import MinRank, TopRank
from querykit.strategies._relevance import RelevanceQuery
from querykit.strategies._typi_clust import TypiClust
from querykit.strategies._uniform import UniformBudget, UniformEntropyBudget
from querykit.strategies._variance import VarianceReduction
from querykit.strategies._vibration import FusedFlipQuery, VibrationQuery

__all__ = [
    "AutoQuery",
    "Badge",
    "Bald",
    "Clue",
    "FusedFlipQuery",
    "GreedySampling",
    "KCenter",
    "MaxHerding",
    "MinRank",
    "ProbCover",
    "RandomQuery",
    "RelevanceQuery",
    "TopRank",
    "TypiClust",
    "UncertaintyHerding",
    "UniformBudget",
    "UniformEntropyBudget",
    "VarianceReduction",
    "VibrationQuery",
]
