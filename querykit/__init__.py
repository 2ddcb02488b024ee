"""Active learning for scikit-learn and skorch: find the samples worth labelling."""

import importlib
from types import ModuleType

from querykit import base, evaluation, measures, models, selection
from querykit._compat import add_moved_modules
from querykit.campaign import Campaign
from querykit.learners import (
    ActiveLearner,
    Committee,
    CommitteeRegressor,
    LowBudgetLearner,
    OneBitLearner,
    Question,
)
from querykit.models import PoolClassifier, PoolRegressor, RelevanceClassifier, TrajectoryClassifier
from querykit.semi_supervised import VibrationSelfTraining
from querykit.strategies import (
    AutoQuery,
    Badge,
    Bald,
    Clue,
    FusedFlipQuery,
    GreedySampling,
    KCenter,
    MaxHerding,
    MinRank,
    ProbCover,
    RandomQuery,
    RelevanceQuery,
    TopRank,
    TypiClust,
    UncertaintyHerding,
    UniformBudget,
    UniformEntropyBudget,
    VarianceReduction,
    VibrationQuery,
)

__version__ = "0.2.0"

__all__ = [
    "ActiveLearner",
    "AutoQuery",
    "Badge",
    "Bald",
    "Campaign",
    "Clue",
    "Committee",
    "CommitteeRegressor",
    "FusedFlipQuery",
    "GreedySampling",
    "KCenter",
    "LowBudgetLearner",
    "MaxHerding",
    "MinRank",
    "OneBitLearner",
    "PoolClassifier",
    "PoolRegressor",
    "ProbCover",
    "Question",
    "RandomQuery",
    "RelevanceClassifier",
    "RelevanceQuery",
    "TopRank",
    "TrajectoryClassifier",
    "TypiClust",
    "UncertaintyHerding",
    "UniformBudget",
    "UniformEntropyBudget",
    "VarianceReduction",
    "VibrationQuery",
    "VibrationSelfTraining",
    "base",
    "evaluation",
    "measures",
    "models",
    "selection",
]

add_moved_modules()


def __getattr__(name: str) -> ModuleType:
    """Load the parts that need an extra when they are first used."""
    if name in ("bench", "datasets", "embeddings", "nn", "plots", "testing"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
