"""Learners own the labels and the refits."""

from querykit._compat import moved
from querykit.learners._active import ActiveLearner
from querykit.learners._committee import Committee, CommitteeRegressor
from querykit.learners._low_budget import LowBudgetLearner
from querykit.learners._one_bit import OneBitLearner
from querykit.learners._one_bit_questions import Question

__all__ = [
    "ActiveLearner",
    "Committee",
    "CommitteeRegressor",
    "LowBudgetLearner",
    "OneBitLearner",
    "Question",
    "VibrationSelfTraining",
]

__getattr__ = moved(__name__)
