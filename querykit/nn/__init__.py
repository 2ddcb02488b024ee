"""Torch modules as models, and semi-supervised nets: the only importer of torch or skorch."""

from querykit._inputs.errors import needs_extra

with needs_extra("torch", "Working with neural nets"):
    import skorch  # noqa: F401
    import torch  # noqa: F401

from querykit.nn._bare import as_net
from querykit.nn._dial import AutoDIALClassifier, CoDIALClassifier
from querykit.nn._domains import align_domains, export_domain, in_domain
from querykit.nn._mean_teacher import MeanTeacherClassifier
from querykit.nn._perturbations import (
    GaussianBlur,
    GaussianNoise,
    RandomAffine,
    RandomCrop,
    RandomFlip,
    RandomMask,
)
from querykit.nn._precision import mixed_precision
from querykit.nn._recorder import Recorder
from querykit.strategies._measures import Consistency

__all__ = [
    "AutoDIALClassifier",
    "CoDIALClassifier",
    "Consistency",
    "GaussianBlur",
    "GaussianNoise",
    "MeanTeacherClassifier",
    "RandomAffine",
    "RandomCrop",
    "RandomFlip",
    "RandomMask",
    "Recorder",
    "align_domains",
    "as_net",
    "export_domain",
    "in_domain",
    "mixed_precision",
]
