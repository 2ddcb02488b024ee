"""Audits, reviews, searches and the report, from the command line."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from campaigns import campaign, read, truth
from sklearn.datasets import load_wine
from terminal import Terminal
from tickets import BY_TEXT, ROWS, TRUTH, fill

from querykit.campaign import FileCampaign

pytestmark = pytest.mark.slow


@pytest.fixture
def sheet(run, here):
    def ask_and_answer(flags, name="sheet.csv", **options):
        run(f"ask tickets.querykit --to {name} {flags}")
        lines = fill(here / name, **options)
        run(f"answer tickets.querykit {name}")
        return lines

    return ask_and_answer


def test_an_audit_by_sheet_gives_the_accuracy_of_the_written_table(started, run, sheet):
    sheet("-n 30")
    assert "unknown. To learn it, run: querykit label tickets.querykit --audit" in run(
        f"status {started}"
    )
    assert "suggestion" not in sheet("-n 45 --audit", "audit.xlsx")[0]
    status = json.loads(run(f"status {started} --json --precision 0.3"))
    assert "Accuracy of the table" in run(f"predict {started} --to out.csv")
    table = pd.read_csv("out.csv")
    actual = (table["label"] == table["id"].map(TRUTH)).mean()
    assert 0.7 < status["accuracy"]["low"] <= actual <= status["accuracy"]["high"]
    assert (status["n_audited"], status["min_confidence"]) == (45, 0)
    sheet("--audit")
    assert json.loads(run(f"status {started} --json"))["model_accuracy"]["value"] is None


def test_a_review_by_sheet(started, run, refused):
    FileCampaign(started).answer(list(TRUTH), ["other", *list(TRUTH.values())[1:]])
    run(f"ask {started} --review --to review.csv")
    fill(Path("review.csv"))
    assert "Reviewed 20 labels, of which 1 changed." in run(f"answer {started} review.csv")
    assert FileCampaign(started, refit=False).labels().to_dict() == TRUTH
    assert "not both" in refused(f"ask {started} --to a.csv --audit --review")


def test_an_audit_and_a_review_at_the_keyboard(started, sheet):
    sheet("-n 30")
    row = r"(?s){}: {} of 3   id (\S+).*Class: *\n.*quit"
    with Terminal(f"label {started} --audit -n 3") as terminal:
        for count in range(3):
            id_ = terminal.wait_for(row.format("audit", count))[1]
            assert (terminal.choices(), "%" in terminal.text) == (
                ["billing", "bug", "other"],
                False,
            )
            terminal.send(TRUTH[id_] + "\r")
        terminal.wait_for("33 labelled, 0 pending")
    assert FileCampaign(started).status().n_audited == 3
    with Terminal(f"label {started} --review -n 3") as terminal:
        first = terminal.wait_for(row.format("review", 0))[1]
        assert f"so far: {TRUTH[first]}" in terminal.text
        for keys, count in [("new\x0e", 1), ("\x1a", 0), (TRUTH[first] + "\r", 1), ("\t", 2)]:
            terminal.send(keys)
            assert (terminal.wait_for(row.format("review", count))[1] == first) == (not count)
        assert "33 labelled, 0 pending, 0 skipped" in terminal.quit()
    assert FileCampaign(started, refit=False).labels()[first] == TRUTH[first]


def test_the_keyboard_counts_the_finds():
    with Terminal("label tickets.csv --task search --words invoice") as terminal:
        terminal.wait_for_row(0)
        terminal.send("1")
        terminal.wait_for("1 of 120 labelled .* 1 relevant")
        assert "Relevant rows found: 1." in terminal.quit()


def test_a_search_from_a_few_words(run, sheet):
    run('init tickets.csv --task search --words "invoice refund charged payment"')
    options = {"label_of": lambda line: str(int(BY_TEXT[line["message"]] == "billing"))}
    first = sheet("-n 8", **options)
    assert sum(line["label"] == "1" for line in first) >= 6
    assert "suggestion" not in sheet("-n 60", **options)[0]
    assert re.search(r"(?s)found: 3\d\. With 95% .* not shown yet", run("status tickets.querykit"))
    assert "A recall of 60% is reached" in run("status tickets.querykit --recall 0.6")
    run("predict tickets.querykit --to out.csv")
    assert {line["label"] for line in read(Path("out.csv"))} == {"relevant", "irrelevant"}
    run("report tickets.querykit")
    assert "Relevant rows found</text>" in Path("tickets-report.html").read_text()


@pytest.mark.parametrize(("mark", "flags"), [("1", ""), ("billing", "--positive billing")])
def test_a_search_from_known_rows(run, sheet, mark, flags):
    known = [id_ for id_, label in TRUTH.items() if label == "billing"][:4]
    pd.DataFrame(ROWS).assign(seen=[mark * (row["id"] in known) for row in ROWS]).to_csv(
        "tickets.csv", index=False
    )
    assert "Relevant rows found: 4." in run(f"init tickets.csv --task search --label seen {flags}")
    lines = sheet("-n 6", label_of=lambda line: "skip")
    assert sum(TRUTH[line["id"]] == "billing" for line in lines) >= 4
    assert "release tickets.querykit --skipped" in run("status tickets.querykit")


def test_a_search_with_embeddings_finds_rows_that_share_no_word(run, sheet):
    model = "sentence-transformers/all-MiniLM-L6-v2"
    run(f'init tickets.csv --task search --features {model} --words "financial remittance"')
    lines = sheet("-n 8", label_of=lambda line: "skip")
    assert sum(TRUTH[line["id"]] == "billing" for line in lines) >= 6


def test_a_search_in_a_table_of_numbers(run, refused):
    table = load_wine(as_frame=True).frame
    is_rare = table.pop("target") == 2
    table.to_csv("wine.csv", index=False)
    assert "among texts" in refused("init wine.csv --task search --words red")
    one = FileCampaign("wine.csv", task="search")
    one.answer(170, True)
    for _ in range(3):
        one.answer(asked := one.ask(8), is_rare[asked].to_numpy())
    assert one.status().n_relevant >= 23


def test_a_search_asks_which_class_it_is_for(refused, here):
    assert "--positive" in refused("init tickets.csv --task search --classes billing,bug")
    assert "--task" in refused("init tickets.csv --words refund --features tfidf")
    assert [path.name for path in here.iterdir()] == ["tickets.csv"]


def test_the_report_has_every_part_and_names_stay_text(started, run, sheet, refused):
    run(f"report {started}")
    page = Path("tickets-report.html")
    assert "accuracy is unknown" in page.read_text()
    for flags in ("-n 6 --by <i>Ann", "-n 6 --by Ben --overlap 0.5", "-n 3", "-n 60 --audit"):
        sheet(flags)
    run(f"classes {started} --rename bug <script>")
    assert run(f"report {started}") == "Report: tickets-report.html\n"
    text = page.read_text()
    parts = ["Accuracy of the table", "Macro-F1", "The model says", "<polyline", "alpha is 1.00"]
    assert [part for part in [*parts, "&lt;script&gt;", "&lt;i&gt;Ann"] if part not in text] == []
    assert not re.search("<script|<i>|src=|href=|nan", text)
    assert "holds your data" in refused(f"report {started} --to tickets.csv --overwrite")
    assert "--overwrite" in refused(f"report {started} --to sheet.csv")


def test_a_class_that_only_training_rows_have_gets_no_recall(started, run, sheet):
    (one := FileCampaign(started)).add_classes("rare")
    one.answer("T001", "rare")
    sheet("-n 20")
    sheet("-n 30 --audit")
    run(f"report {started}")
    line = re.search("<td>rare</td>.*", Path("tickets-report.html").read_text())[0]
    assert [cell.startswith("unknown") for cell in line.split("<td>")[-2:]] == [True, True]


def test_a_campaign_from_python_gets_no_figure_without_its_model(run, here):
    one = campaign(here / "own.db")
    for purpose in ("train", "audit"):
        one.answer(asked := one.ask(20, purpose=purpose), truth(asked))
    assert "Call status() in Python" in run("status own.db")
    run("report own.db")
    assert "Call status() in Python" in (here / "own-report.html").read_text()
    one.write_report(here / "own-report.html")
    assert str(one.status().accuracy) in (here / "own-report.html").read_text()
