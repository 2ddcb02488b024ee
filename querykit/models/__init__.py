"""Probabilities, trajectories and embeddings from any model or Pipeline."""

from querykit.models._adapter import ModelAdapter
from querykit.models._pool import PoolClassifier
from querykit.models._pool_regressor import PoolRegressor
from querykit.models._relevance import RelevanceClassifier
from querykit.models._trajectory import TrajectoryClassifier

__all__ = [
    "ModelAdapter",
    "PoolClassifier",
    "PoolRegressor",
    "RelevanceClassifier",
    "TrajectoryClassifier",
]
