"""Rounds through spreadsheets, and the finished table."""

import json
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from campaigns import X, campaign, read
from tickets import ROWS, TRUTH, fill, libreoffice

import querykit as qk
from querykit.campaign import FileCampaign

pytestmark = pytest.mark.slow

ODD = ["=1+1", "+31 6", "-5", "@A1", "007", "1e5", "<r><t>x</t></r>", "https://x.invalid", "'tis"]
ODD += ["a\x1b[2Jb", "_x000D_", "{=A1}", 'say "so",\nZürich 猫']


def status(run, file="tickets.querykit"):
    return json.loads(run(f"status {file} --json"))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "jsonl"])
def test_from_the_sample_to_a_labelled_table(run, here, started, suffix):
    before, sheet = (here / "tickets.csv").read_bytes(), "a.xlsx" if suffix == "xlsx" else "a.csv"
    for _ in range(2):
        run(f"ask {started} -n 15 --to {sheet}")
        fill(here / sheet)
        assert "Stored 15 answers" in run(f"answer {started} {sheet} --by Ann")
    assert "30 labelled by people and 90 by" in run(f"predict {started} --to out.{suffix}")
    out = {
        "csv": pd.read_csv,
        "tsv": pd.read_table,
        "xlsx": pd.read_excel,
        "parquet": pd.read_parquet,
        "jsonl": lambda path: pd.read_json(path, lines=True),
    }[suffix](f"out.{suffix}")
    assert out.iloc[:, :3].to_dict("records") == ROWS
    assert list(out)[3:] == ["label", "label_source", "confidence"]
    assert (out["label"] == out["id"].map(TRUTH)).mean() > 0.6
    assert out["confidence"].between(1 / 3, 1).all()
    assert (status(run)["labelers"], status(run)["n_labeled"]) == ({"Ann": 30}, 30)
    assert (here / "tickets.csv").read_bytes() == before


def test_text_stays_text_through_libreoffice(run, here):
    classes = ["=A1", "a, b", "01", "猫"]
    ids = [f"{row:03}" for row in range(len(ODD) - 1)] + ["12345678901234567890"]
    pd.DataFrame({"id": ids, "=text": ODD}).to_csv("odd.csv", index=False)
    one = FileCampaign("odd.csv", text="=text", classes=classes, features="tfidf")
    one.export_file("batch.xlsx", one.ask(99))
    sheet = openpyxl.load_workbook("batch.xlsx").active
    (rule,) = sheet.data_validations.dataValidation
    assert [row[0].value for row in sheet.parent["classes"]] == [*classes, "skip"]
    assert (str(rule.sqref), rule.formula1) == ("D2:D14", "classes!$A$1:$A$5")
    assert sheet["B2"].alignment.wrap_text
    labels = {id_: classes[at % 4] for at, id_ in enumerate(ids)}
    fill(here / "batch.xlsx", lambda line: labels[line["id"]])
    one.answer(ids[:2], classes[:2])
    one.export_predictions("out.xlsx")
    one.export_predictions("final.csv")
    libreoffice(here, "xlsx", "--outdir", "saved", "batch.xlsx")
    as_csv = "csv:Text - txt - csv (StarCalc):44,34,76"
    libreoffice(here, as_csv, "--outdir", "saved", "saved/batch.xlsx", "out.xlsx", "final.csv")
    assert [(line["id"], line["=text"]) for line in read(here / "saved/out.csv")] == [
        *zip(ids, ODD, strict=True)
    ]
    assert read(here / "saved/final.csv")[0]["'=text"] == "'=1+1"
    for name in ("batch.xlsx", "batch.csv"):
        again = FileCampaign(shutil.copy("odd.querykit", "copy.querykit"), refit=False)
        again.import_file(here / "saved" / name, refit=False)
        assert again.labels().to_dict() == labels


def test_a_sheet_may_come_back_with_titles_and_further_worksheets(run, here, started):
    run(f"ask {started} -n 5 --to a.xlsx")
    fill(here / "a.xlsx")
    book = openpyxl.load_workbook("a.xlsx")
    book.active.insert_rows(1, 2)
    book.active.insert_cols(1)
    book.active["A1"] = "Batch 1"
    book.create_sheet("notes", 0).append(["to", "do"])
    book.save("a.xlsx")
    assert "Stored 5 answers" in run(f"answer {started} a.xlsx")


def test_two_people_overlap_and_someone_settles(run, refused, here, started):
    run(f"ask {started} -n 10 --overlap 0.4 --to a.csv --by Ann --to b.xlsx --by Bob")
    fill(here / "a.csv")
    fill(here / "b.xlsx", lambda line: "other")
    assert "--conflicts" in run(f"answer {started} a.csv b.xlsx")
    found = status(run)
    assert (found["labelers"], found["n_overlapping"]) == ({"Ann": 10, "Bob": 10}, 4)
    assert "disagree" in run(f"predict {started} --to out.csv")
    run(f"ask {started} --conflicts --to c.csv")
    assert [line["id"] for line in fill(here / "c.csv")] == found["conflicts"]
    run(f"answer {started} c.csv")
    assert (status(run)["conflicts"], status(run)["agreement"]) == ([], found["agreement"])
    assert "no conflicts" in refused(f"ask {started} --conflicts --to c.csv")


def test_changing_ones_mind(run, here, started):
    run(f"ask {started} -n 6 --to a.csv")
    ids = [line["id"] for line in read(here / "a.csv")]
    fill(here / "a.csv", lambda line: {ids[0]: "skip", ids[1]: ""}.get(line["id"], "bug"))
    run(f"answer {started} a.csv")
    assert "Wrote 1 row " in run(f"ask {started} --pending --to a.csv")
    run(f"withdraw {started} {ids[2]}")
    run(f"classes {started} --add praise --rename bug fault --merge billing other")
    run(f"ask {started} --labelled --to b.csv")
    fill(here / "b.csv", lambda line: "praise" if line["id"] == ids[3] else line["label"])
    assert "Stored 1 answer " in run(f"answer {started} b.csv")
    run(f"release {started}")
    run(f"release {started} --skipped")
    found = status(run)
    assert (found["counts"], found["n_open"]) == ({"fault": 2, "other": 0, "praise": 1}, 117)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("ask {} --to tickets.csv --overwrite", "never changes"),
        ("predict {} --to tickets.csv --overwrite", "never changes"),
        ("ask {} --to a.csv", "querykit answer first"),
        ("predict {} --to a.csv", "add --overwrite"),
        ("ask {} --to b.ods", "must end in"),
        ("ask {} --to missing/b.csv", "no folder"),
        ("ask {} --to b.csv --overlap 20", "share from 0 to 1"),
        ("predict {} --to out", "must end in"),
        (
            "answer {} a.csv",
            "line 2: 'bgu' is not a class. Did you mean 'bug'? To add a class, run",
        ),
        ("answer {} b.csv", "does not exist"),
        ("withdraw {} T0001", "Did you mean 'T001'"),
        ("classes {} --rename bug other", "merge"),
        ("status tickets.csv", "Did you mean tickets.querykit?"),
        ("label {}", "needs a terminal"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(run, refused, here, started, command, message):
    run(f"ask {started} -n 1 --to a.csv")
    fill(here / "a.csv", lambda line: "bgu")
    before = {path: path.read_bytes() for path in here.iterdir()}
    assert message in refused(command.format(started))
    assert {path: path.read_bytes() for path in here.iterdir()} == before


def test_a_models_labels_are_never_taken_for_a_persons(run, refused, here, started):
    FileCampaign(started).answer(["T001", "T002"], ["bug", "other"])
    for _ in range(2):
        run(f"predict {started} --to out.csv")
    assert "mostly a model's" in refused(f"answer {started} out.csv")
    assert "\n2 labelled" in run("init out.csv --label label --features tfidf")
    run("predict out.querykit --to again.csv")
    assert list(read(here / "again.csv")[0])[3::3] == ["label (original)", "label"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "money: an invoice, a payment\n\ntype:bug: the app crashes, an error\n"),
        ("c.csv", 'name;description\nmoney;"an invoice, a payment"\ntype:bug;app crashes, error'),
        ("c.json", '{"money": "an invoice, a payment", "type:bug": "the app crashes, an error"}'),
    ],
)
def test_descriptions_give_the_first_predictions(run, name, content):
    Path(name).write_text(content)
    run(f"init tickets.csv --classes-file {name} --features tfidf")
    labels = FileCampaign("tickets.querykit").predictions()["label"]
    wanted = labels.index.map(TRUTH).map({"billing": "money", "bug": "type:bug"})
    assert (labels == wanted)[wanted.notna()].mean() > 0.7


def test_without_classes_the_first_sheet_brings_them(run, refused, here):
    run("init tickets.csv --features tfidf")
    assert "cannot predict yet" in refused("predict tickets.querykit --to out.csv")
    run("ask tickets.querykit -n 4 --to a.xlsx")
    labels = iter("1212")
    fill(here / "a.xlsx", lambda line: next(labels))
    run("answer tickets.querykit a.xlsx")
    run("classes tickets.querykit --add bug")
    assert status(run)["counts"] == {"1": 2, "2": 2, "bug": 0}


def test_a_campaign_from_python_takes_answers_but_asks_nothing(run, refused, here, started):
    one = campaign(here / "own.db")
    one.export_file("a.csv", one.ask(3))
    fill(here / "a.csv", lambda line: "cat")
    run("answer own.db a.csv")
    assert status(run, "own.db")["counts"]["cat"] == len(one.labels()) == 3
    assert "started from Python" in refused("ask own.db --to b.csv")
    with pytest.raises(ValueError, match="FileCampaign"):
        qk.Campaign(started, qk.ActiveLearner(), X, check_rows=False)


def test_the_work_on_the_pool_is_kept_until_the_rows_change(run, started, monkeypatch):
    reads = []
    own = qk.PoolClassifier._read_pool
    monkeypatch.setattr(qk.PoolClassifier, "_read_pool", lambda *args: reads.append(own(*args)))
    run(f"ask {started} --to a.csv")
    assert not reads
    pd.DataFrame(ROWS[1:]).to_csv("tickets.csv", index=False)
    run(f"ask {started} --to b.csv")
    assert len(reads) == 1
