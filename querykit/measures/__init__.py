"""Predictions in, scores of shape (n_samples,) out. A higher score is more worth a label."""

from querykit.measures._consistency import consistency
from querykit.measures._disagreement import bald, consensus_entropy, max_disagreement, vote_entropy
from querykit.measures._labels import label_entropy, label_margin, label_vibration
from querykit.measures._trajectory_mean import mean_least_confidence, mean_margin
from querykit.measures._uncertainty import entropy, least_confidence, margin
from querykit.measures._values import spread, value_vibration
from querykit.measures._vibration import flip_vibration, fused_vibration, vibration

__all__ = [
    "bald",
    "consensus_entropy",
    "consistency",
    "entropy",
    "flip_vibration",
    "fused_vibration",
    "label_entropy",
    "label_margin",
    "label_vibration",
    "least_confidence",
    "margin",
    "max_disagreement",
    "mean_least_confidence",
    "mean_margin",
    "spread",
    "value_vibration",
    "vibration",
    "vote_entropy",
]
