"""The commands with --task regress and --task multilabel."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from campaigns import read
from tickets import ROWS, TRUTH, fill, libreoffice

from querykit.campaign import FileCampaign, Status
from querykit.datasets import load_file
from querykit.datasets._sample_photos import subjects

SIZES = np.random.default_rng(0).uniform(20, 200, 80).round(1)
FLATS = pd.DataFrame(
    {"id": [f"f{row}" for row in range(80)], "size": SIZES, "floor": np.arange(80) % 5}
)
RENTS = dict(zip(FLATS["id"], (9.5 * SIZES + 20 * FLATS["floor"] - 400).round(2), strict=True))
TAGS = {
    row["id"]: {TRUTH[row["id"]]} - {"other"} | ({"question"} if "?" in row["message"] else set())
    for row in ROWS
}
TAGGING = "init tickets.csv --task multilabel --features tfidf"


@pytest.fixture
def flats(here):
    FLATS.to_csv("flats.csv", index=False)


def with_column(name, cells, **options):
    table = FLATS.assign(known=pd.Series(cells, dtype=object))
    write = {".csv": table.to_csv, ".xlsx": table.to_excel, ".parquet": table.to_parquet}
    write[Path(name).suffix](name, index=False, **options)


def stored(name):
    return FileCampaign(name, refit=False).labels().tolist()


def test_numbers_from_a_table_to_its_result(run, here, flats):
    assert "Each row gets a number." in run("init flats.csv --task regress")
    for name in ("first.csv", "second.xlsx"):
        assert "3.5 or 3,5" in run(f"ask flats.querykit -n 12 --to {name}")
        lines = fill(here / name, lambda line: f"{RENTS[line['id']]:.2f}".replace(".", ","))
        printed = run(f"answer flats.querykit {name}")
    assert "24 labelled" in printed
    assert "predict flats.querykit" in printed
    assert np.median([abs(float(e["suggestion"]) - RENTS[e["id"]]) for e in lines]) < 100
    assert json.loads(run("status flats.querykit --json"))["n_labeled"] == 24
    assert "24 labelled by people and 56" in run("predict flats.querykit --to rents.csv")
    table = pd.read_csv("rents.csv")
    assert list(table) == [*FLATS, "label", "label_source", "uncertainty"]
    errors, is_model = (
        abs(table["label"] - table["id"].map(RENTS)),
        table["label_source"] == "model",
    )
    assert (errors[~is_model].max(), errors.mean() < 30) == (0, True)
    assert (errors < 2 * table["uncertainty"])[is_model].mean() > 0.8
    run("predict flats.querykit --data flats.csv --to new.jsonl")
    assert pd.read_json("new.jsonl", lines=True)["uncertainty"].gt(0).all()


@pytest.mark.slow
def test_several_labels_from_texts_to_their_result(run, here):
    assert "may have several: billing" in run(f"{TAGGING} --classes billing,bug,question")
    for name in ("first.csv", "second.xlsx"):
        assert "(none)" in run(f"ask tickets.querykit -n 30 --to {name}")
        lines = fill(here / name, lambda line: ";".join(TAGS[line["id"]]) or "none")
        printed = run(f"answer tickets.querykit {name}")
    assert "60 labelled" in printed
    assert all(line["suggestion"] for line in lines)
    assert json.loads(run("status tickets.querykit --json"))["n_labeled"] == 60
    for name in ("tags.csv", "tags.jsonl", "tags.parquet"):
        run(f"predict tickets.querykit --to {name}")
    table = pd.read_json("tags.jsonl", lines=True)
    assert (table["label"].map(set) == table["id"].map(TAGS)).mean() > 0.65
    cells = ["; ".join(names) or "(none)" for names in table["label"]]
    assert [line["label"] for line in read(here / "tags.csv")] == cells
    # A result can start another campaign, which takes only the people's labels.
    for name in ("tags.csv", "tags.parquet"):
        again = FileCampaign(
            name,
            f"{name}.querykit",
            task="multilabel",
            label="label",
            refit=False,
            features="tfidf",
        )
        assert again.labels().to_dict() == {
            e["id"]: TAGS[e["id"]] for e in read(here / "tags.csv") if e["label_source"] == "person"
        }


@pytest.mark.parametrize(
    ("name", "cells", "options", "numbers"),
    [
        ("a.csv", ["-1", "0", "", "NA", "3,5", "1.234,5"], {"sep": ";"}, [-1, 0, 3.5, 1234.5]),
        ("a.csv", ["1.234", "2.000"], {}, [1.234, 2]),
        ("a.xlsx", [1.234, "3,5", None, -1], {}, [1.234, 3.5, -1]),
        ("a.parquet", [1.234, None, -1.0], {}, [1.234, -1]),
    ],
)
def test_a_column_of_numbers_so_far(name, cells, options, numbers):
    with_column(name, cells, **options)
    FileCampaign(name, task="regress", label="known", refit=False)
    assert stored("a.querykit") == numbers


def test_a_column_that_could_be_read_two_ways_needs_the_decimal_mark(run, refused, here):
    with_column("a.csv", ["1,234", "2,000", "7"])
    message = refused("init a.csv --task regress --label known")
    assert "line 2, column known: '1,234' may be 1.234 or 1234" in message
    assert '--decimal ","' in message
    assert not (here / "a.querykit").exists()
    run("init a.csv --task regress --label known --decimal .")
    assert stored("a.querykit") == [1234, 2000, 7]
    run("ask a.querykit -n 1 --to batch.csv")
    fill(here / "batch.csv", lambda _: "1,500")
    assert "may be 1.5 or 1500" in refused("answer a.querykit batch.csv")
    run("answer a.querykit batch.csv --decimal ,")
    assert stored("a.querykit")[-1] == 1.5


def test_a_column_of_several_labels_so_far(refused):
    with_column("a.csv", ["lift;balcony", "Lift", "none", "", "?", "balcony; view, sea"])
    assert '--task "multilabel"' in refused("init a.csv --label known")
    assert "Did you mean 'lyft'" in refused(
        "init a.csv --task multilabel --label known --classes lyft,balcony"
    )
    FileCampaign("a.csv", task="multilabel", label="known", refit=False)
    assert stored("a.querykit") == [{"lift", "balcony"}, {"lift"}, set(), {"balcony", "view, sea"}]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("a.csv", ["3,5", "-999.0", "3.5", "-999"], [3.5, 3.5]),
        ("a.parquet", [1.234, -999.0], [1.234]),
        ("a.xlsx", [1.234, "3,5", -999], [1.234, 3.5]),
        ("a.csv", ["a;b", "None", "a, b", "b\nc"], [{"a", "b"}, set(), {"a", "b"}, {"b", "c"}]),
        ("a.csv", ["a|b", "['a', 'c']", "'-d"], [{"a", "b"}, {"a", "c"}, {"-d"}]),
        ("a.parquet", [["a, b"], ["none"], [], ["NA"]], [{"a, b"}, {"none"}, set(), {"NA"}]),
    ],
)
def test_a_campaign_and_a_study_read_a_column_alike(name, cells, expected):
    with_column(name, cells)
    task = "multilabel" if isinstance(expected[0], set) else "regress"
    options = {"task": task, "label": "known", "missing": "-999"}
    assert FileCampaign(name, refit=False, **options).labels().tolist() == expected
    data = load_file(name, drop_unlabeled=True, **options)
    found = data.y if task == "regress" else [set(data.label_names[row == 1]) for row in data.y]
    assert list(found) == expected


@pytest.mark.parametrize("step", [10, 0.1])
def test_numbers_that_recur_are_still_taken_for_the_codes_of_classes(step, caplog):
    codes = [f"{step * code:g}" for code in range(70)] * 2
    pd.DataFrame({"size": range(len(codes)), "known": codes}).to_csv("a.csv", index=False)
    assert FileCampaign("a.csv", label="known", refit=False).labels().tolist() == codes
    assert 'task="regress"' in caplog.text


def test_a_forgotten_task_is_named_and_the_sheet_stays_good(run, refused, here, flats):
    with_column("a.csv", [283.25, 17.5, 100.75])
    assert '--task "regress"' in refused("init a.csv --label known")
    for flags in ("", "--classes cheap,dear"):
        run(f"init flats.csv {flags}")
        run("ask flats.querykit -n 1 --to batch.csv --overwrite")
        fill(here / "batch.csv", lambda line: RENTS[line["id"]])
        assert '--task "regress"' in refused("answer flats.querykit batch.csv")
    run("init flats.querykit --task regress")
    assert "Stored 1 answer" in run("answer flats.querykit batch.csv")
    assert "holds a number for each row" in refused("init flats.csv --task multilabel")
    assert "has no classes" in refused("init flats.csv --classes a,b")
    assert "has no classes" in refused("classes flats.querykit")


@pytest.mark.slow
@pytest.mark.parametrize("task", ["regress", "multilabel"])
def test_photos(run, refused, here, task):
    run("sample photos")
    truth = {f"{number:02}.jpg": each for number, each in enumerate(subjects(), 1)}
    first, second, *_ = names = sorted(set(truth.values()))
    cells = {name: names.index(name) / 2 for name in names}
    if task == "multilabel":
        cells = dict.fromkeys(names, "none") | {first: "a;b", second: "b"}
    run(f"init photos --task {task}")
    run("ask photos.querykit -n 12 --to batch.xlsx")
    fill(here / "batch.xlsx", lambda line: str(cells[truth[line["id"]]]))
    run("answer photos.querykit batch.xlsx")
    if task == "regress":
        assert "cannot be sorted" in refused("predict photos.querykit --to sorted")
        run("predict photos.querykit --to labelled.csv")
        table = pd.read_csv("labelled.csv")
        assert np.corrcoef(table["label"], table["id"].map(truth).map(cells))[0, 1] > 0.9
    else:
        run("predict photos.querykit --to sorted")
        found = {
            each.name: {truth[photo.name] for photo in each.iterdir()}
            for each in Path("sorted").iterdir()
        }
        assert found == {"a": {first}, "b": {first, second}, "(none)": set(names[2:])}


@pytest.mark.slow
def test_sheets_survive_libreoffice(run, here, flats):
    numbers = [1.234, -123.456, 3.5, -1, 0, 1 / 3, 1e-7 / 3, 1234, 123456789012.125, 1e20 / 3]
    names = ["none", "a;b", "-1", "=x", "food, drink", "1", "2"]
    sets = [set(), set(names), {"1", "2"}, *({name} for name in names)]
    campaigns = {
        "numbers": (FileCampaign("flats.csv", "n.querykit", task="regress", refit=False), numbers),
        "sets": (
            FileCampaign("flats.csv", "s.querykit", task="multilabel", classes=names, refit=False),
            sets,
        ),
    }
    for kind, (one, labels) in campaigns.items():
        one.answer(FLATS["id"][:10], labels, refit=False)
        for name, separator in (("comma.csv", ","), ("semicolon.csv", ";"), ("book.xlsx", None)):
            one.export_file(f"{kind}-{name}", for_correction=True, separator=separator)
    typed = ["3,5", "3.5", "-1", "0,123", "1.234,5", "1,234.5", "1 234,5"]
    asked = (one := campaigns["numbers"][0]).ask(len(typed))
    one.export_file(path := here / "typed.xlsx")
    fill(path, lambda line: typed[asked.tolist().index(line["id"])])
    sheets = [each.name for each in here.glob("*-*") if "semicolon" not in each.name]
    # A German spreadsheet would make a date of 3.5, and a thousand of 1.234.
    german = "--infilter=CSV:59,34,76,1,,1031,false,true"
    libreoffice(here, "xlsx", german, "--outdir", "books", *map(str, here.glob("*semicolon*")))
    libreoffice(here, "xlsx", "--outdir", "books", *sheets, "typed.xlsx")
    libreoffice(here, "csv", "--outdir", "texts", *map(str, here.glob("books/*")))
    for kind, (each, labels) in campaigns.items():
        assert len(paths := list(here.glob(f"*/{kind}-*"))) == 6
        assert {path: each.import_file(path, refit=False) for path in paths} == dict.fromkeys(
            paths, 0
        )
        assert each.labels().tolist() == labels
    assert [one.import_file(path, refit=False) for path in here.glob("*/typed.*")] == [7, 0]
    assert one.labels()[asked].tolist() == [3.5, 3.5, -1, 0.123, 1234.5, 1234.5, 1234.5]


def answer_with(run, here, cells, flags=""):
    run(f"ask flats.querykit -n {len(cells)} --to batch.csv --overwrite")
    cells = iter(cells)
    lines = fill(here / "batch.csv", lambda _: next(cells))
    return run(f"answer flats.querykit batch.csv {flags}"), [line["id"] for line in lines]


def test_numbers_far_outside_the_labels_so_far_are_named(run, here, flats):
    run("init flats.csv --task regress")
    answer_with(run, here, ["3,5", "41.482", "12.5", "20.25"], "--decimal ,")
    assert stored("flats.querykit") == [3.5, 41.482, 12.5, 20.25]
    printed, ids = answer_with(run, here, ["90,5", "-22.358", "0,002", "0"], "--decimal ,")
    assert f"to 41.482: -22358 for the id '{ids[1]}', 0.002 for the id '{ids[2]}'. They" in printed


def test_whole_numbers_that_became_classes_can_be_kept_as_the_warning_says(
    run, refused, here, flats
):
    numbers = [2 + 7 * row for row in range(12)]
    run("init flats.csv")
    printed, ids = answer_with(run, here, list(map(str, numbers)))
    assert "12 different numbers are taken for classes" in printed
    advice = refused("init flats.querykit --task regress")
    for command in re.findall('"querykit (.*?)"', advice):
        run(command.replace("FILE", "flats.querykit").replace("TASK", "regress"))
    wanted = dict(zip(ids, numbers, strict=True))
    assert FileCampaign("kept.querykit", refit=False).labels().to_dict() == wanted
    old = FileCampaign("flats.querykit", refit=False).labels()
    new = FileCampaign("flats.csv", "new.querykit", task="regress", refit=False)
    new.answer(old.index, old, refit=False)
    assert new.labels().to_dict() == wanted


def test_a_first_sheet_says_which_classes_it_made_and_none_is_no_class(run, refused, here, flats):
    run("init flats.csv --task multilabel")
    printed, _ = answer_with(run, here, ["admiration"] * 2 + ["admiraton", "(none of them)"])
    assert "the classes: 'admiration' (2), 'admiraton' (1)." in printed
    assert "--merge admiraton admiration" in printed
    for flag in ("--merge admiraton '(none)'", "--rename admiraton '(None of them)'"):
        assert "no class applies" in refused(f"classes flats.querykit {flag}")
    run("classes flats.querykit --add joy")
    with pytest.raises(ValueError, match=r"Write \(none\) if no class applies"):
        FileCampaign("flats.querykit", refit=False).answer("f0", "(non)")


def test_a_mostly_empty_column_may_hold_the_measurements(run):
    with_column("a.csv", [3.5, 7, 12])
    assert '--label "known"' in run("init a.csv --task regress")
    assert "3 labelled" in run("init a.csv --task regress --label known")


@pytest.mark.parametrize("task", ["regress", "multilabel"])
def test_drift_gives_no_verdict_where_its_threshold_was_not_measured(task):
    lists = {"counts": {}, "pending": [], "guesses": {}, "skipped": [], "changes": [(200, 0.1)]}
    status = Status(task=task, n_open=5, drift=0.02, should_stop=True, **lists)
    assert "by 2.0% of the usual difference between two rows" in str(status)
    assert "settled" not in str(status)
