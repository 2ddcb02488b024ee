"""The measures for numbers and for several labels, against those for two classes."""

import numpy as np
import pytest

from querykit import measures

TRAJECTORY = np.random.default_rng(0).random((9, 40, 5))
TRAJECTORY[:, :3, :2] = [0, 1]


@pytest.mark.parametrize("combine", ["mean", "max"])
@pytest.mark.parametrize("name", ["entropy", "margin", "vibration"])
def test_each_label_is_scored_as_two_classes(name, combine):
    proba = TRAJECTORY if name == "vibration" else TRAJECTORY[-1]
    each = [getattr(measures, name)(np.stack([1 - p, p], -1)) for p in np.moveaxis(proba, -1, 0)]
    found = getattr(measures, f"label_{name}")(proba, combine=combine)
    assert np.allclose(found, getattr(np, combine)(each, axis=0))


def test_the_vibration_of_a_value_ignores_its_level():
    values = TRAJECTORY[..., 3]
    expected = np.abs(np.fft.rfft(values, axis=0))[1:4].sum(axis=0)
    assert np.allclose(measures.value_vibration(values + 1e6), expected)


def test_spread_keeps_its_digits_beside_a_large_offset():
    assert np.allclose(measures.spread(TRAJECTORY + 1e8), TRAJECTORY.std(axis=0).mean(axis=1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: measures.label_entropy([[0.5, 0.5], [2.0, 0.1]]), "not probabilities .* row 1"),
        (lambda: measures.label_margin([[np.nan, 0.5]]), "NaN or infinite probabilities in row 0"),
        (lambda: measures.label_margin([0.5]), "shape"),
        (lambda: measures.label_margin([[0.5]], combine="sum"), '"mean" or "max"'),
        (lambda: measures.spread([[1.0, 2.0]]), "at least two"),
        (lambda: measures.spread([[1.0, 2.0], [1.0, np.inf]]), "infinite predictions in row 1"),
        (lambda: measures.value_vibration([[1.0], [2.0]]), "at least 3 epochs"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
