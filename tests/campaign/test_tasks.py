"""Campaigns whose answers are numbers or sets of classes."""

import pickle
import sqlite3
from contextlib import closing

import numpy as np
import openpyxl
import pandas as pd
import pytest
from campaigns import fill, read, write
from scipy import sparse
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import querykit as qk

X = np.random.default_rng(0).normal(size=(60, 3))
VALUES = X @ [3, -2, 1] + 0.25
NAMES = ["red", "big", "old, worn"]
MARKS = (X > 0.2).astype(int)
SETS = [{name for name, mark in zip(NAMES, row, strict=True) if mark} for row in MARKS]


def numbers(db, model=None, rows=X, **options):
    learner = qk.ActiveLearner(model or BayesianRidge(), qk.RandomQuery(), random_state=0)
    return qk.Campaign(db, learner, rows, **options)


def tags(db, model=None, rows=X, **options):
    model = DecisionTreeClassifier(random_state=0) if model is None else model
    learner = qk.ActiveLearner(model, qk.RandomQuery(), random_state=0)
    return qk.Campaign(db, learner, rows, **{"task": "multilabel", "classes": NAMES} | options)


def version(db):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def answered(one, sheet, cells, **options):
    """Send out as many rows as there are cells, and import those."""
    asked, cells = one.ask(len(cells)), iter(cells)
    one.export_file(sheet, asked, overwrite=True)
    fill(sheet, lambda _: next(cells))
    one.import_file(sheet, **options)
    return one.labels().reindex(asked).tolist()


def test_a_regressor_shows_the_task_and_the_file_keeps_every_number(db):
    one = numbers(db)
    assert one.task == "regress"
    assert one.answer([0, 1, 2, 3, 4, 5], [283.25, -1, 0, "3,5", None, np.nan]) == 4
    again = numbers(db, rows=np.r_[X, X[:5] + 1])
    assert again.labels().to_dict() == {0: 283.25, 1: -1, 2: 0, 3: 3.5}
    assert again.learner.y_training.tolist() == [283.25, -1, 0, 3.5]
    assert again.answer([1, 2], [-1.0, 0.5]) == 1
    assert again.withdraw([0]) == 1
    assert again.learner.y_training.tolist() == [-1, 0.5, 3.5]
    assert len(again.predictions()) == 65


@pytest.mark.parametrize("bad", [np.inf, True, "cat", "1,234", {1.5}, 10**400], ids=type)
def test_what_is_no_number_stores_nothing(db, bad):
    one = numbers(db)
    with pytest.raises(ValueError, match="For the id 1"):
        one.answer([0, 1], [2.5, bad])
    assert one.labels().empty


def test_differing_numbers_conflict_and_their_median_trains(db):
    one = numbers(db)
    one.answer(range(1, 10), VALUES[1:10])
    for by, value in {"Anna": 2.0, "Ben": 3.0}.items():
        one.answer(0, value, by=by)
    assert one.learner.y_training[-1] == 2.5
    one.answer(0, 400, by="Carla")
    assert one.conflicts()["label"].tolist() == [3.0] * 3
    assert one.predictions()["uncertainty"][0] == pytest.approx(np.std([2, 3, 400], ddof=1))
    one.withdraw(0, by="Ben")
    assert one.labels()[0] == 201
    one.answer(0, 2.25)
    assert (one.labels()[0], len(one.conflicts())) == (2.25, 0)


def test_the_uncertainty_is_the_models_own_or_empty(db):
    one = numbers(db)
    with pytest.raises(ValueError, match="cannot predict yet"):
        one.predictions()
    one.answer(range(10), VALUES[:10] + np.sin(np.arange(10)))
    table = one.predictions()
    assert list(table) == ["label", "label_source", "uncertainty"]
    values, std = one.learner.estimator.predict(X[10:], return_std=True)
    np.testing.assert_allclose(table[["label", "uncertainty"]][10:], np.c_[values, std])
    assert table["uncertainty"][:10].isna().all()
    assert numbers(db, Ridge()).predictions()["uncertainty"].isna().all()


def test_agreement_counts_how_far_apart_the_answers_are(tmp_path):
    def alpha(pairs, distance):
        every = [each for pair in pairs for each in pair]
        expected = sum(distance(a, b) for a in every for b in every) / (len(every) - 1)
        return 1 - sum(2 * distance(*pair) for pair in pairs) / expected

    for make, pairs, distance in [
        (numbers, [(1, 1.5), (7, 6), (3, 3)], lambda a, b: (a - b) ** 2),
        (
            tags,
            [({"red"}, {"red", "big"}), (set(), set()), ({"big"}, {"big"})],
            lambda a, b: len(a ^ b),
        ),
    ]:
        one = make(tmp_path / make.__name__)
        for by, answers in zip("AB", zip(*pairs, strict=True), strict=True):
            one.answer([0, 1, 2], list(answers), by=by, refit=False)
        assert one.status().agreement == pytest.approx(alpha(pairs, distance))


def test_numbers_come_back_from_a_sheet_in_any_notation(db, sheet):
    one = numbers(db)
    cells = ["3,5", "3.5", "-1", "0", "1.234,5", "", "skip"]
    np.testing.assert_equal(answered(one, sheet, cells), [3.5, 3.5, -1, 0, 1234.5, np.nan, np.nan])
    assert (len(one.status().pending), len(one.status().skipped)) == (1, 1)
    assert answered(one, sheet, ["1.234", "17"]) == [1.234, 17]
    for cells in (["2", "1,234"], ["2,5", "1.234"]):
        with pytest.raises(ValueError, match=r"(?s)Nothing.*line 3: .* may be 1\.234 or 1234"):
            answered(one, sheet, cells)
    assert one.import_file(sheet, decimal=",") == 2
    assert one.labels().tolist()[-2:] == [2.5, 1234]


def test_a_workbooks_own_numbers_are_never_ambiguous_and_its_dates_are_refused(db, tmp_path):
    one, path = numbers(db), tmp_path / "batch.xlsx"
    asked = one.ask(3)
    one.export_file(path, show=np.arange(60))
    sheet = (book := openpyxl.load_workbook(path)).active
    assert [rule.type for rule in sheet.data_validations.dataValidation] in ([None], ["none"])
    sheet["C2"], sheet["C3"], sheet["C4"] = 1.234, "3,5", pd.Timestamp("2024-05-03")
    sheet["C4"].number_format = "d-mmm"
    book.save(path)
    with pytest.raises(ValueError, match="line 4: '2024-05-03' is a date"):
        one.import_file(path)
    sheet["C4"], sheet["C4"].number_format = 0, "General"
    book.save(path)
    one.import_file(path)
    assert one.labels()[asked].tolist() == [1.234, 3.5, 0]


@pytest.mark.parametrize(("name", "mark"), [("a.csv", ","), ("a.csv", ";"), ("a.xlsx", None)])
def test_a_sheet_for_correction_that_is_left_alone_changes_nothing(tmp_path, name, mark):
    values = [1.234, -123.456, 3.5, 0, 1 / 3, 1e-30, 1234]
    for make, labels in ((numbers, values), (tags, [set(), set(NAMES), *SETS[:5]])):
        one, path = make(tmp_path / make.__name__), tmp_path / f"{make.__name__}-{name}"
        one.answer(range(7), labels)
        one.export_file(path, for_correction=True, separator=mark)
        assert one.import_file(path) == 0
        assert one.labels().tolist() == labels


def test_a_named_decimal_point_lets_a_sheet_correct_a_number_to_thousands(db, sheet):
    one = numbers(db)
    with pytest.raises(ValueError, match=r"Write 1,2340 or 1234\.$"):
        one.answer(0, "1,234")
    one.answer([0, 1], [1.234, 5.678])
    one.export_file(sheet, for_correction=True)
    first, second = read(sheet)
    write(sheet, [first | {"label": "1,234"}, second])
    assert one.import_file(sheet, decimal=".") == 1
    assert one.labels().tolist() == [1234, 5.678]


@pytest.mark.slow
def test_a_review_starts_with_the_wrong_label(tmp_path):
    one, other = numbers(tmp_path / "a"), tags(tmp_path / "b")
    one.answer(range(30), VALUES[:30] + 25 * (np.arange(30) == 7))
    assert one.ask(1, purpose="review").tolist() == [7]
    clearest = int(X[:, 0].argmax())
    other.answer(
        range(60), [each - {"red"} if i == clearest else each for i, each in enumerate(SETS)]
    )
    assert clearest in other.ask(3, purpose="review")


@pytest.mark.parametrize(
    "form",
    [
        lambda: SETS[:12],
        lambda: [sorted(each) for each in SETS[:12]],
        lambda: pd.Series(["; ".join(each) or "none" for each in SETS[:12]]),
        lambda: MARKS[:12],
        lambda: MARKS[:12].tolist(),
        lambda: sparse.csr_matrix(MARKS[:12]),
        lambda: pd.DataFrame(MARKS[:12] == 1, columns=NAMES).iloc[:, ::-1],
    ],
)
def test_several_labels_come_as_sets_lists_cells_or_a_matrix(db, form):
    assert set() in SETS[:12]
    assert tags(db).answer(range(12), form(), refit=False) == 12
    again = tags(db, task=None, classes=None)
    assert again.labels().tolist() == SETS[:12]
    assert again.learner.predict(X[:12]).tolist() == SETS[:12]


def test_a_row_of_a_table_of_marks_is_matched_by_name_or_may_be_missing(db):
    one = tags(db)
    marks = pd.DataFrame([[1, 0, 0], [None] * 3, [0, 0, 1]], columns=NAMES[::-1], dtype="Int64")
    assert (one.answer(0, marks.loc[0]), one.answer([1, 2], marks[1:])) == (1, 1)
    assert one.labels().to_dict() == {0: {"old, worn"}, 2: {"red"}}


def test_none_of_them_is_an_answer_and_none_is_not(db, sheet):
    one = tags(db, classes=["none", "red"])
    assert one.answer([0, 1, 2], [set(), None, ""]) == 1
    assert (one.answer(3, []), one.answer(4, ["none", "red"]), one.answer(5, {"red"})) == (1, 1, 1)
    assert one.labels().tolist() == [set(), set(), {"none", "red"}, {"red"}]
    assert answered(one, sheet, ["(none)", "None", ""])[:2] == [set(), {"none"}]
    assert len(one.status().pending) == 1


def test_a_bad_set_or_matrix_stores_nothing(db):
    one = tags(db)
    for labels, message in [
        ([{"red"}, {"rde"}], "For the id 1: 'rde' is not a class. Did you mean 'red'"),
        (MARKS[:2, :2], "2 columns, and there are 3 classes"),
        (MARKS[:2] + 1, "only 0 and 1"),
        (pd.DataFrame({"red": [0, 1], "big": [1, 1]}), "no column for the class 'old, worn'"),
        ({"red"}, "2 ids and 1 labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            one.answer([0, 1], labels)
    assert one.labels().empty


def test_without_classes_the_answers_bring_them(db, sheet):
    one = tags(db, classes=None)
    assert answered(one, sheet, ["none", "none"]) == [set(), set()]
    assert answered(one, sheet, ["a; b", "B", "none"]) == [{"a", "b"}, {"b"}, set()]
    one.answer(one.ask(1), [{"c"}])
    assert one.learner.classes_.tolist() == ["a", "b", "c"]


def test_each_label_goes_by_its_own_majority(db, sheet):
    one = tags(db)
    one.answer(0, {"red", "big"}, by="Anna")
    one.answer(0, {"big", "old, worn"}, by="Ben")
    assert one.labels()[0] == {"big", "old, worn"}
    one.answer(0, {"red"}, by="Carla")
    assert one.learner.y_training.tolist() == [{"red", "big"}]
    one.export_file(sheet, for_correction=True)
    (line,) = read(sheet)
    assert line["answers"] == "Anna: big; red / Ben: big; old, worn / Carla: red"
    write(sheet, [line | {"label": "none"}])
    one.import_file(sheet)
    assert (one.labels()[0], len(one.conflicts())) == (set(), 0)


def test_sets_follow_added_renamed_and_merged_classes(db, sheet):
    one = tags(db)
    one.answer([0, 1], [{"red", "big"}, {"big"}])
    (asked,) = one.ask(1)
    one.export_file(sheet)
    one.rename_class("red", "pink")
    one.add_classes("red")
    one.merge_classes("big", "pink")
    fill(sheet, lambda _: "red; old, worn")
    one.import_file(sheet)
    assert one.labels().to_dict() == {0: {"pink"}, 1: {"pink"}, asked: {"pink", "old, worn"}}
    assert one.learner.y_training.tolist() == one.labels().tolist()
    assert set(one._guesses([9])[0]) == {"old, worn", "pink", "red"}
    with pytest.raises(ValueError, match="'pink', which classes lacks"):
        tags(db)


def test_a_sets_confidence_is_for_all_of_its_labels(db):
    one = tags(db, MultiOutputClassifier(LogisticRegression()), task=None)
    one.answer([0, 1], [set(), set()])
    assert one.predictions()["confidence"][2:].isna().all()
    one.answer(range(30), SETS[:30])
    table, proba = one.predictions(), one.learner.predict_proba(X[30:])
    assert (one.task, table["label"][:30].tolist()) == ("multilabel", SETS[:30])
    assert np.mean(table["label"][30:] == SETS[30:]) > 0.6
    np.testing.assert_allclose(table["confidence"][30:], np.maximum(proba, 1 - proba).prod(axis=1))


def test_the_drop_down_of_several_labels_blocks_nothing(db, tmp_path):
    (one := tags(db)).ask(2)
    one.export_file(path := tmp_path / "batch.xlsx")
    book = openpyxl.load_workbook(path)
    (rule,) = book.active.data_validations.dataValidation
    assert not rule.showErrorMessage
    assert [cell for (cell,) in book["classes"].values] == [*NAMES, "(none)", "skip"]


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, pd.DataFrame])
def test_a_learner_keeps_its_own_matrix_of_labels_through_a_correction(db, form):
    model = DecisionTreeClassifier(random_state=0)
    learner = qk.ActiveLearner(model, qk.RandomQuery(), X[50:], form(MARKS[50:]))
    one = qk.Campaign(db, learner, X[:50])
    one.answer(range(5), MARKS[:5])
    one = qk.Campaign(db, pickle.loads(pickle.dumps(learner)), X[:50])
    assert len(one.learner.X_training) == 15
    one.answer(0, {0, 1, 2})
    assert len(one.learner.X_training) == 15
    assert sparse.csr_array(one.learner.predict(X[[0]])).sum() == 3
    table = one.predictions()
    assert np.mean(table["label"] == [set(np.flatnonzero(row)) for row in MARKS[:50]]) > 0.5
    assert table["confidence"].eq(1).all()
    assert type(one.learner.predict(X[:2])) is type(form(MARKS)) or form is pd.DataFrame


@pytest.mark.parametrize("own", [SETS[50:], MARKS[50:], pd.DataFrame(MARKS[50:], columns=NAMES)])
def test_a_learners_own_labels_follow_the_classes(db, own):
    model = DecisionTreeClassifier(random_state=0)
    learner = qk.ActiveLearner(model, qk.RandomQuery(), X[50:], own)
    one = qk.Campaign(db, learner, X[:50], classes=NAMES)
    one.answer([0, 1], [{"red"}, {"big"}])
    one.rename_class("red", "pink")
    one.merge_classes("big", "old, worn")
    one.add_classes("new")
    one.answer(2, {"new"})
    today = [{"pink" if name == "red" else "old, worn" for name in each} for each in SETS[50:]]
    assert learner.y_training.tolist() == [*today, {"pink"}, {"old, worn"}, {"new"}]
    assert set().union(*one.predictions()["label"]) == {"pink", "old, worn", "new"}


def test_a_program_may_give_the_codes_of_many_classes_first(db):
    codes = list(range(100, 2100, 100))
    one = numbers(db, DecisionTreeClassifier())
    assert one.answer(range(20), codes, refit=False) == 20
    assert (one.task, one.labels().tolist()) == ("classify", codes)


@pytest.mark.slow
def test_the_default_learner_and_a_committee_of_regressors_label_the_rest(tmp_path):
    members = [qk.ActiveLearner(Ridge(), bootstrap_init=True, random_state=s) for s in (0, 1)]
    for at, (learner, task, truth) in enumerate(
        [
            (qk.ActiveLearner(random_state=0), "regress", VALUES.round()),
            (qk.CommitteeRegressor(members), None, VALUES),
            (qk.ActiveLearner(random_state=0), "multilabel", np.array(SETS)),
        ]
    ):
        one = qk.Campaign(tmp_path / str(at), learner, X, task=task)
        for _ in range(2):
            one.answer(asked := one.ask(20), truth[asked])
        table = one.predictions()
        guessed = table["label_source"] == "model"
        labels, truth = table["label"][guessed], truth[guessed]
        assert np.mean(labels == truth if task == "multilabel" else abs(labels - truth) < 1.5) > 0.5
        assert table.iloc[:, 2][guessed].notna().all()


def test_a_forgotten_task_is_named_and_can_be_set_until_the_first_answer(db, sheet):
    one = qk.Campaign(db, qk.ActiveLearner(query_strategy=qk.RandomQuery()), X)
    for labels, task in ([283.25], "regress"), ([{"a"}], "multilabel"), (MARKS[:1], "multilabel"):
        with pytest.raises(ValueError, match=f'task="{task}"'):
            one.answer([0], labels)
    with pytest.raises(ValueError, match='task="regress"'):
        answered(one, sheet, ["283.25"])
    assert version(db) == 2
    assert qk.Campaign(db, one.learner, X, task="regress").import_file(sheet, refit=False) == 1
    assert version(db) == 3
    with pytest.raises(ValueError, match='now has the task "regress"'):
        one.labels()


def test_learner_task_and_file_must_agree(tmp_path):
    numbers(db := tmp_path / "numbers").answer([0, 1], [1.5, 2])
    numbers(classes := tmp_path / "classes", GaussianNB()).answer([0, 1, 2, 3], [0, 1, 0, 1])
    two = qk.ActiveLearner(Ridge(), X_training=X, y_training=X[:, :2])
    before = db.read_bytes(), classes.read_bytes()
    for call, message in [
        (lambda: tags(db), 'holds a number for each row.*task="multilabel" takes several'),
        (lambda: numbers(db, GaussianNB()), "regress"),
        (lambda: qk.Campaign(db, two, X), "one number for each row, and this learner was taught"),
        (lambda: numbers(db, task="classify"), "this learner predicts a number"),
        (lambda: numbers(db, classes=["a", "b"]), "has no classes"),
        (lambda: numbers(db).add_classes("a"), "has no classes"),
        (lambda: numbers(classes), "holds one class for each row.*learner predicts a number"),
        (lambda: numbers(tmp_path / "new", GaussianNB(), task="regress"), "regress"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert (db.read_bytes(), classes.read_bytes()) == before
