"""Files with numbers to predict, or with several labels a row."""

import json

import numpy as np
import pytest

from querykit.datasets import load_file

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

X = np.arange(6.0).reshape(3, 2)
MARKS = [[1, 1], [0, 0], [0, 1]]


@pytest.fixture
def read(tmp_path):
    def read(cells, task, test=None, **keywords):
        for name, column in {"data.csv": cells, "test.csv": test or []}.items():
            columns = column if isinstance(column, dict) else {"y": column}
            pd.DataFrame(columns).assign(x=1).to_csv(tmp_path / name, index=False)
        test_path = test and tmp_path / "test.csv"
        settings = {"label": "y", "task": task, "test_path": test_path, **keywords}
        return load_file(tmp_path / "data.csv", **settings)

    return read


def test_a_column_of_numbers_becomes_floats_and_minus_one_is_a_value(read):
    data = read(["-1", "3,5", "1.200,0"], "regress", ["7"], decimal=",")
    assert (data.target, data.y.tolist(), data.y_test.tolist()) == (
        "regression",
        [-1, 3.5, 1200],
        [7],
    )
    assert list(data.X) == ["x"]


def test_rows_without_a_number_are_left_out_on_request(read):
    data = read(["1", "NA", "", "-999.0", "2"], "regress", drop_unlabeled=True, missing="-999")
    assert (data.y.tolist(), len(data.X)) == ([1, 2], 2)


def test_names_in_a_cell_become_a_matrix_with_the_same_columns_in_both_splits(read):
    data = read(["b; a", "(none)", 'b;b;"c;d";'], "multilabel", ["e;a"])
    assert (data.target, data.label_names.tolist()) == ("multilabel", ["a", "b", "c;d", "e"])
    assert data.y.tolist() == [[1, 1, 0, 0], [0, 0, 0, 0], [0, 1, 1, 0]]
    assert data.y_test.tolist() == [[1, 0, 0, 1]]


def test_a_name_may_hold_a_comma(read):
    assert read(["a, b;c", "c"], "multilabel").label_names.tolist() == ["a, b", "c"]
    assert read(["a, b", "c"], "multilabel", exact_labels=True).y.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("task", "second"), [("multilabel", ["TRUE", "no", "1.0"]), ("regress", [1, 0, 1])]
)
def test_several_columns_are_targets_and_no_features(read, task, second):
    data = read({"a": second, "b": [1, 0, 0]}, task, label=["b", "A"])
    assert (data.y.tolist(), data.label_names.tolist(), list(data.X)) == (MARKS, ["b", "a"], ["x"])


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_a_column_of_lists_is_read_as_sets(tmp_path, name):
    rows = [{"x": 1, "y": each} for each in (["b;c", "a"], [], None, ["b;c"])]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pd.DataFrame(rows).to_parquet(tmp_path / "rows.parquet")
    data = load_file(tmp_path / name, label="y", task="multilabel", drop_unlabeled=True)
    assert (data.y.tolist(), data.label_names.tolist()) == (MARKS, ["a", "b;c"])


@pytest.mark.parametrize(
    ("cells", "task", "keywords", "message"),
    [
        (["1", "NaN"], "regress", {}, "line 3.*missing label"),
        (["1", "inf"], "regress", {}, "line 3.*no finite number"),
        (["1", "1,234"], "regress", {}, "line 3.*may be 1.234 or 1234"),
        (["1", "tall"], "regress", {}, "'tall' is not a number"),
        (["a", ""], "multilabel", {}, r"line 3.*missing.*write \(none\)"),
        (["a;b", "A"], "multilabel", {}, "differ only in case"),
        (["(none)"] * 2, "multilabel", {}, "no row has a label"),
        (["a", "b"], "multilabel", {"test": ["c"]}, "no test label"),
        ({"a": [0, 1], "b": [0, 2]}, "multilabel", {"label": ["a", "b"]}, "'2' is not 0 or 1"),
        ({"a": [0, 1]}, "multilabel", {"label": ["a", "A"]}, "twice"),
        ({"a": [0, 1], "b": [0, 1]}, "classify", {"label": ["a", "b"]}, 'task="multilabel"'),
        ([1, 2], "regression", {}, "Did you mean 'regress'"),
        (list(np.arange(60) / 7), "classify", {}, 'task="regress"'),
    ],
)
def test_a_fault_in_a_table_is_named(read, cells, task, keywords, message):
    with pytest.raises(ValueError, match=message):
        read(cells, task, **keywords)


def test_arrays_hold_matrices_and_values(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, X=X, Y=np.array(MARKS, bool), label_names=["b", "a"], size=[[-1], [2], [3]])
    tags = load_file(path, task="multilabel")
    assert (tags.y.tolist(), tags.y.dtype, tags.label_names.tolist()) == (MARKS, "i1", ["b", "a"])
    sizes = load_file(path, task="regress", label="size")
    assert (sizes.y.tolist(), sizes.y.dtype, sizes.label_names) == ([-1, 2, 3], float, None)


@pytest.mark.parametrize(
    ("arrays", "task", "message"),
    [
        ({"y": [1, np.nan, 2]}, "regress", "missing or infinite in row 1"),
        ({"y": ["1", "2", "3"]}, "regress", "numbers per row"),
        ({"y": [0, 1, 0]}, "multilabel", "a 0/1 matrix"),
        ({"y": X}, "multilabel", "not 0 or 1 in rows 1, 2"),
        ({"y": MARKS, "X_test": X, "y_test": np.eye(3)}, "multilabel", "same columns"),
        ({"y": MARKS, "label_names": ["a", "a"]}, "multilabel", "2 different names"),
        ({"y": MARKS}, "classify", 'set task to "multilabel"'),
    ],
)
def test_a_fault_in_arrays_is_named(tmp_path, arrays, task, message):
    np.savez(tmp_path / "data.npz", X=X, **arrays)
    with pytest.raises(ValueError, match=message):
        load_file(tmp_path / "data.npz", task=task)


def test_a_folder_of_images_has_only_classes(tmp_path):
    with pytest.raises(ValueError, match="one class"):
        load_file(tmp_path, task="regress")


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([1.5, 2.25, 3, 4.5], "regress"),
        (list(range(2, 80, 3)), "regress"),
        (["a;b", "b", "a", "a"], "multilabel"),
        (list(range(30)), None),
        ([0.5, 1.5] * 5, None),
        (["bank; card", "bank; loan"], None),
    ],
)
def test_labels_that_look_like_another_tasks_get_a_warning(tmp_path, caplog, labels, task):
    pd.DataFrame({"x": 1, "y": labels}).to_csv(path := tmp_path / "a.csv", index=False)
    load_file(path, label="y", task="classify")
    assert not caplog.text
    assert load_file(path, label="y").target == "classification"
    assert f'set task="{task}"' in caplog.text if task else not caplog.text


def test_a_workbooks_own_numbers_need_no_decimal_mark(tmp_path):
    cells = [1.234, "1.234", 12.5, "3,5", 7]
    pd.DataFrame({"x": cells, "y": cells}).to_excel(path := tmp_path / "a.xlsx", index=False)
    data = load_file(path, label="y", task="regress", decimal=",")
    assert data.X["x"].tolist() == data.y.tolist() == [1.234, 1234, 12.5, 3.5, 7]
