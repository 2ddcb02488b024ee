import numpy as np
import pandas as pd
import pytest
from samples import texts
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from querykit.evaluation import suspect_labels

X, Y = (each[:300] for each in load_digits(return_X_y=True))


def flipped(y):
    """Every tenth label moves to the next class."""
    return np.where(np.arange(len(y)) % 10, y, (y + 1) % (y.max() + 1))


def share_found(scores):
    return np.sum(np.argsort(-scores)[: len(scores) // 5] % 10 == 0) / (len(scores) // 10)


@pytest.mark.parametrize(
    ("rows", "y", "options"),
    [
        (X, Y, {}),
        (sparse.csr_array(X), Y, {}),
        (pd.DataFrame(X).add_prefix("x").assign(kind="a").set_axis(range(600, 0, -2)), Y, {}),
        (*texts(150), {}),
        (X, Y, {"estimator": KNeighborsClassifier(7)}),
    ],
    ids=["array", "sparse", "table", "texts", "own model"],
)
def test_the_top_fifth_holds_the_flipped_labels(rows, y, options):
    assert share_found(suspect_labels(rows, [f"c{c}" for c in flipped(y)], **options)) >= 0.8


def test_many_labels_are_judged_in_parts(monkeypatch):
    monkeypatch.setattr("querykit.evaluation._suspects._MOST_AT_ONCE", 160)
    assert share_found(suspect_labels(X, flipped(Y))) >= 0.8


def test_the_copy_that_disagrees_is_first_and_rows_without_a_label_are_last():
    scores = suspect_labels(np.r_[X[:100], X[[0, 0]], X[100:120]], [*Y[:100], 0, 5, *[-1] * 20])
    assert (scores.argmax(), scores[102:].max()) == (101, 0)


@pytest.mark.parametrize("y", [[0] * 5, range(5), [None] * 5])
def test_labels_that_cannot_contradict_each_other_are_refused(y):
    with pytest.raises(ValueError, match="two classes or more"):
        suspect_labels(X[:5], list(y))


@pytest.mark.parametrize("y", [[0.5, 0.5, 2, None], [{"a"}, set()] * 2, np.eye(4)])
def test_other_kinds_of_target_are_sent_to_a_campaigns_review(y):
    with pytest.raises(ValueError, match=r"one class for each row.*review"):
        suspect_labels(X[:4], y)
