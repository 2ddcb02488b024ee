"""Stored campaigns of numbers and of sets, with their sheets. The files are never regenerated."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier

import querykit as qk

HERE = Path(__file__).parent
ROWS = np.c_[np.arange(60) % 7, np.arange(60) * 11 % 13]


def opened(name, db, model, **options):
    learner = qk.ActiveLearner(model, qk.RandomQuery())
    return qk.Campaign(shutil.copy(HERE / name, db), learner, ROWS, **options)


def test_numbers_keep_their_values_their_conflict_and_their_sheet(db):
    one = opened("format_3/numbers.db", db, Ridge())
    assert one.import_file(HERE / "format_3/numbers.csv") == 1
    assert one.labels().tolist() == [-1, 0, 283.25, 1 / 3, 2.5, -3.5]
    assert (one.status().conflicts, len(one.status().pending)) == ([4], 1)


def test_sets_keep_their_names_and_their_sheet(db):
    one = opened("format_3/sets.db", db, DecisionTreeClassifier())
    assert one.import_file(HERE / "format_3/sets.csv") == 2
    assert one.labels().tolist() == [set(), {"none"}, {"r;d", "new"}, set(), {"r;d", "new"}]


@pytest.mark.parametrize("classes", [None, range(-1, 31)])
def test_a_regressors_file_from_before_there_were_tasks_goes_on(db, classes):
    one = opened("format_2/regressor.db", db, Ridge(), classes=classes)
    assert one.answer(one.status().pending, [2.5, -1]) == 2
    assert (one.task, one.labels().tolist()) == ("regress", [-1, 12, 7, 30, 4, 0, 2.5, -1])


def test_an_old_file_of_integer_classes_is_not_taken_for_numbers(db):
    with pytest.raises(ValueError, match="holds one class for each row"):
        opened("format_2/audit.db", db, Ridge())
    assert db.read_bytes() == (HERE / "format_2/audit.db").read_bytes()
