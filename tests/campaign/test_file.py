import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd
import pytest
from campaigns import (
    CLASSES,
    IDS,
    X,
    Y,
    campaign,
    fill,
    format_1_campaign,
    format_1_model,
    format_1_pool,
    learner,
    wrong,
)
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

import querykit as qk
from querykit._inputs.digests import digest_rows
from querykit.campaign._file import uri_of

FORMAT_1 = Path(__file__).with_name("format_1")


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def begun(db, monkeypatch):
    monkeypatch.setattr("querykit.campaign._file._ROWS_PER_BLOCK", 32)
    one = campaign(db, pool=X[:100], ids=IDS[:100])
    one.answer(IDS[:20], Y[:20])
    return one


def test_a_reordered_and_grown_pool_keeps_its_labels(db, begun):
    pending, order = begun.ask(5), np.random.default_rng(0).permutation(120)
    for _ in range(2):
        moved = campaign(db, pool=X[order], ids=IDS[order], classes=None)
        np.testing.assert_array_equal(moved.learner.X_training, X[:20])
        assert moved.labels().equals(begun.labels())
        assert (moved.status().pending, moved.status().n_open) == (pending.tolist(), 95)
    moved.answer("r110", "cat")
    with pytest.raises(ValueError, match=r"added rows.*'r110'.*grown pool"):
        begun.ask(1)


@pytest.mark.parametrize(
    ("pool", "ids", "message"),
    [
        (X[::-1], IDS, "'r000' has other values"),
        (np.where(np.arange(120)[:, None] == 77, 0, X), IDS, "'r077' has other values"),
        (X[:, ::-1], IDS, "other values"),
        (X[100:], IDS[100:], "no row with the id 'r000'"),
        (X, None, "no row with the id 'r000'"),
        (X, IDS[1:], "120 rows and 119 ids"),
        (X, ["a", *IDS[1:-1], "a"], "2 rows have the id 'a'"),
        (X, [0, *IDS[1:]], "int and str"),
        (X, np.arange(120.0), "float"),
        (X, np.arange(120).astype("M8[ns]"), "datetime64"),
        (X, ["a ", *IDS[1:]], "spaces around it"),
    ],
)
def test_another_pool_is_refused(db, begun, pool, ids, message):
    before = db.read_bytes()
    with pytest.raises(ValueError, match=message):
        campaign(db, pool=pool, ids=ids)
    assert db.read_bytes() == before


@pytest.mark.parametrize("kind", ["memmap", "h5py", "polars", "dask.array"])
def test_a_pool_may_come_back_from_disk_or_dask(db, sheet, begun, kind):
    if kind == "memmap":
        np.save(db.with_name("X.npy"), X)
        pool = np.load(db.with_name("X.npy"), mmap_mode="r")
    elif kind == "h5py":
        file = pytest.importorskip(kind).File(db.with_name("X.h5"), "w")
        pool = file.create_dataset("X", data=X)
    elif kind == "polars":
        pool = pytest.importorskip(kind).DataFrame(X)
    else:
        pool = pytest.importorskip(kind).from_array(X, chunks=(50, 3))
    in_memory = campaign(db)
    in_memory.release(expected := in_memory.ask(5))
    one = campaign(db, pool=pool)
    assert one.ask(5).tolist() == expected.tolist()
    one.export_csv(sheet)
    shown = [list(map(float, list(line.values())[1:4])) for line in fill(sheet)]
    np.testing.assert_array_equal(shown, X[np.searchsorted(IDS, expected)])
    one.import_csv(sheet)
    one.answer("r000", wrong("r000"))
    assert len(one.learner.y_training) == 25


def test_without_ids_rows_may_only_be_appended(db):
    campaign(db, pool=X[:100], ids=None).answer(3, "cat")
    assert campaign(db, ids=None).labels().to_dict() == {3: "cat"}
    for other in (X[:100], np.roll(X, 1, axis=0)):
        with pytest.raises(ValueError, match="not the pool of"):
            campaign(db, pool=other, ids=None)


def test_new_features_are_accepted_on_request(db, begun):
    campaign(db, pool=X[:, :2], check_rows=False)
    assert campaign(db, pool=X[:, :2]).learner.X_training.shape == (20, 2)
    with pytest.raises(ValueError, match="check_rows=False"):
        campaign(db)


def test_classes_may_grow_but_not_lose_a_label(db, begun):
    campaign(db, classes=[*CLASSES, "eel"])
    assert begun.answer("r050", "Eel") == 1
    with pytest.raises(ValueError, match="'eel', which classes lacks"):
        campaign(db)
    with pytest.raises(ValueError, match="one type for all labels"):
        campaign(db, learner(X_training=X[:2], y_training=[0, 1]), classes=None)


@pytest.mark.parametrize("classes", [["007", "7"], [-1, 2**40], [True, False], [1.0, 2.0]])
@pytest.mark.parametrize("ids", [["007", "7", "1e5", "é"], [2**62 + 1, -5, 0, 7]])
def test_ids_and_labels_keep_their_types(db, ids, classes):
    qk.Campaign(db, learner(), X[:4], ids=np.array(ids)).answer(ids, np.array(classes * 2))
    again = qk.Campaign(db, learner(), X[:4], ids=ids)
    assert repr(again.labels().to_dict()) == repr(dict(zip(ids, classes * 2, strict=True)))
    assert repr(again.learner.y_training.tolist()) == repr(classes * 2)


def newer(path):
    campaign(path)
    sql(path, "PRAGMA user_version = 4")


def logged(path):
    sql(path, "PRAGMA journal_mode = WAL")
    sql(path, "CREATE TABLE events (a)")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (newer, "format version 4.*Upgrade querykit"),
        (logged, "not a querykit campaign"),
        (lambda path: sql(path, "PRAGMA user_version = 1"), "not a querykit campaign"),
        (lambda path: path.write_text("id,label\n" * 50), "not a querykit campaign"),
        (lambda path: path.write_text("x"), "not a querykit campaign"),
        (
            lambda path: campaign(
                path, qk.OneBitLearner(GaussianNB(), X, budget=9, classes=CLASSES)
            ),
            "started with a OneBitLearner",
        ),
    ],
)
def test_a_foreign_or_newer_file_is_refused_and_untouched(db, make, message):
    make(db)
    before = db.read_bytes()
    with pytest.raises(ValueError, match=message):
        campaign(db)
    assert db.read_bytes() == before
    assert list(db.parent.iterdir()) == [db]


def test_a_file_that_lost_its_end_is_damaged_and_untouched(db, begun):
    whole = db.read_bytes()
    cut = [whole[:size] for size in (0, 1, 15, 16, 70, 99, 100, 4096, 5000, -4096, -500, -1)]
    for content in [*cut, whole[:-500] + bytes(500)]:
        db.write_bytes(content)
        with pytest.raises(ValueError, match=r"is damaged.*Restore it.*delete it"):
            campaign(db)
        if content in cut:
            with pytest.raises(ValueError, match="is damaged"):
                begun.answer("r050", "cat")
        assert db.read_bytes() == content
        assert list(db.parent.iterdir()) == [db]


def test_a_creation_that_was_refused_can_be_repeated(db):
    with pytest.raises(ValueError, match="one type for all labels"):
        campaign(db, learner(X_training=X[:2], y_training=[0, 1]))
    assert campaign(db).labels().empty
    assert list(db.parent.iterdir()) == [db]


def test_a_file_that_is_replaced_or_deleted_takes_no_answers(db, begun):
    backup = db.read_bytes()
    begun.ask(3)
    db.write_bytes(backup)
    with pytest.raises(ValueError, match="was replaced"):
        begun.answer("r050", "cat")
    db.unlink()
    with pytest.raises(OSError, match="Cannot use"):
        begun.answer("r050", "cat")
    assert not db.exists()


def test_a_locked_file_is_reported(db, begun, monkeypatch):
    monkeypatch.setattr("querykit.campaign._file._WAIT_SECONDS", 0.01)
    with closing(sqlite3.connect(db)) as viewer:
        viewer.execute("BEGIN EXCLUSIVE")
        with pytest.raises(TimeoutError, match="Another program"):
            begun.answer("r050", "cat")


def test_a_name_may_hold_what_a_uri_reserves(tmp_path):
    campaign(tmp_path / "a?b #1 100%.db")
    assert [path.name for path in tmp_path.iterdir()] == ["a?b #1 100%.db"]


@pytest.mark.skipif(os.name != "posix", reason="takes a Windows path for the name of a local file")
@pytest.mark.parametrize(
    "name", [r"\\server\share\a?b #1 %41é.db", r"\\?\UNC\server\share\a.db", r"C:\data\a.db"]
)
def test_sqlite_is_handed_a_windows_path_as_it_is(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    sqlite3.connect(f"{uri_of(PureWindowsPath(name))}?mode=rwc", uri=True).close()
    assert os.listdir() == [name]


def test_a_digest_is_the_same_in_any_container(monkeypatch):
    monkeypatch.setattr("querykit._inputs.digests._MOST_ROWS", 2)
    rows = np.array([[0.1, 0, -2], [0, 0, 0], [np.nan, 3, -0.0], [0, 0.1, -2], [1e300, 1, 1]])
    expected = digest_rows(rows)
    assert len(set(expected)) == 5
    for same in (
        rows.tolist(),
        list(rows),
        pd.DataFrame(rows),
        sparse.csr_array(rows),
        rows.astype(object),
        rows[:, None],
    ):
        np.testing.assert_array_equal(digest_rows(same), expected)
    texts = ["a", "é", None]
    for same in (
        np.array(texts),
        pd.Series(texts, dtype="string"),
        pd.DataFrame({"t": pd.Categorical(texts)}),
    ):
        np.testing.assert_array_equal(digest_rows(same), digest_rows(texts))
    days = pd.Series(pd.to_datetime(["2024-01-31", None, "2024-02-01"]))
    assert len({*digest_rows(days.dt.as_unit("s")), *digest_rows(days.dt.as_unit("ns"))}) == 3


def test_format_1_opens_with_its_outstanding_spreadsheet(db):
    shutil.copy(FORMAT_1 / "labels.db", db)
    one = format_1_campaign(db)
    status = one.status()
    assert (one.labels().to_dict(), status.pending, status.skipped, status.changes) == (
        {"000": "dog", "001": "dog", "002": "sea lion", "010": "sea lion"},
        ["004", "006"],
        ["009"],
        [(4, 0.5833333333333334)],
    )
    assert one.history().query("id == '000'")["answer"].tolist() == ["cat", "dog"]
    assert one.import_csv(FORMAT_1 / "batch.csv") == 2
    assert len(one.ask(2)) == 2


def test_the_documented_query_reads_the_labels(db, begun, request):
    page = (request.config.rootpath / "docs" / "campaign_reference.md").read_text("utf-8")
    begun.answer("r000", wrong("r000"))
    found = sql(db, page.split("```sql")[1].split("```")[0])
    assert {id_: label for id_, label, _ in found} == begun.labels().to_dict()


def test_format_1_of_yes_no_questions_opens(db):
    shutil.copy(FORMAT_1 / "bits.db", db)
    pool = format_1_pool()
    own = qk.OneBitLearner(format_1_model(), pool, budget=20, classes=[2, 5, 7, 9])
    status = qk.Campaign(db, own, pool).status()
    assert (
        {(q.index, q.guess): a for q, a in own.history.items()},
        status.guesses,
        own.bits_spent,
    ) == ({(0, None): 2, (1, None): 5, (9, 2): True, (4, 5): False, (6, 2): None}, {7: 5}, 6.0)


@pytest.mark.parametrize("check_rows", [True, False])
@pytest.mark.parametrize("order", [np.arange(100)[::-1], np.roll(np.arange(120), 20)])
def test_rows_that_left_their_ids_are_never_taken_for_new_features(db, begun, order, check_rows):
    with pytest.raises(ValueError, match=r"moved to other ids\.$"):
        campaign(db, pool=X[order], ids=IDS[: len(order)], check_rows=check_rows)


def test_the_learner_must_spell_a_class_as_the_campaign_does(db):
    with pytest.raises(ValueError, match="label 'Cat' and the campaign 'cat'"):
        campaign(db, learner(X_training=X[:2] + 1, y_training=["Cat", "dog"]))


def test_a_digest_reads_a_dicts_keys_and_not_a_sets_order():
    assert len(set(digest_rows([{"cat": 1}, {"dog": 1}, {"dog": 2}, {0, 8}, {8, 0}, {8}]))) == 5
