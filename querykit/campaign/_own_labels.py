"""The several labels a row that a learner holds, brought in line with a campaign's classes."""

from typing import Any

import numpy as np

from querykit.campaign._classes import Classes, classes_among
from querykit.campaign._file import MULTILABEL
from querykit.learners._answers import Answers, as_answers, label_names
from querykit.learners._targets import Targets


def names_held(learner: Any) -> list[Any]:
    """Return the names in a learner's sets, or those of its matrix's columns."""
    if (taught := learner.y_training) is None:
        return []
    is_matrix = np.ndim(taught) == 2
    return list(label_names(learner).tolist()) if is_matrix else classes_among(taught, MULTILABEL)


def name_columns(learner: Any, classes: list[Any] | None, log: Answers) -> None:
    """Name the columns of a learner's plain matrix after as many `classes`, in their order."""
    if not classes or getattr(learner, "target_", None) != "multilabel":
        return
    names = list(range(len(classes)))
    if np.ndim(learner.y_training) == 2 and names_held(learner) == names != sorted(classes):
        _teach_as_sets(learner, classes, dict(enumerate(classes)), log)


def follow_classes(learner: Any, classes: Classes, log: Answers) -> None:
    """Give a learner's labels today's names, and room for classes that its matrix lacks."""
    names = set(names_held(learner))
    lacks_columns = np.ndim(learner.y_training) == 2 and not names.issuperset(classes.labels)
    if lacks_columns or not names.isdisjoint(classes.renamed):
        _teach_as_sets(learner, list(classes.labels), classes.renamed, log)


def _teach_as_sets(learner: Any, classes: list[Any], names: dict[Any, Any], log: Answers) -> None:
    """Train a learner afresh on its labels as sets, with the new `names` of some of them."""
    held = as_answers(learner.y_training, learner)
    sets = np.fromiter((frozenset(names.get(n, n) for n in row) for row in held), object)
    if np.ndim(learner.y_training) == 2:
        learner._promised = Targets("multilabel").naming(classes)
    options = learner._options_for(log)
    learner._replace_labels(learner.X_training, sets, np.arange(len(sets)), **options)
