"""How good a model is on a pool, which labels are wrong, and when a search may stop."""

from querykit.evaluation._audit import Audit
from querykit.evaluation._estimate import Estimate
from querykit.evaluation._recall import recall_reached, relevant_left
from querykit.evaluation._sample import ClassScores
from querykit.evaluation._suspects import suspect_labels
from querykit.evaluation._target_audits import MultilabelAudit, RegressionAudit

__all__ = [
    "Audit",
    "ClassScores",
    "Estimate",
    "MultilabelAudit",
    "RegressionAudit",
    "recall_reached",
    "relevant_left",
    "suspect_labels",
]
