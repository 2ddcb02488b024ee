"""The README and the pages that label a sample, followed step by step with the default models."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from terminal import Terminal
from tickets import TRUTH, fill

from querykit.datasets._sample_photos import subjects

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if "\nquerykit sample" in page.read_text("utf-8")]
ANSWERS = TRUTH | {f"{number:02}.jpg": each for number, each in enumerate(subjects(), 1)}


SOUGHT = {id_: "relevant" if each == "billing" else "irrelevant" for id_, each in TRUTH.items()}


def label_at_the_keyboard(arguments, answers):
    with Terminal(arguments) as terminal:
        first = int(terminal.wait_for(r"(\d+) of \S+ labelled")[1])
        for count in range(first, first + (6 if "photos" in arguments else 15)):
            terminal.send(answers[terminal.wait_for_row(count)] + "\r")
        terminal.wait_for_row(count + 1)
        assert ("▀" in terminal.text) == ("photos" in arguments)
        terminal.quit()


def fill_in(sheet, seen, answers):
    def label_of(line):
        # Ben disagrees with Anna, so that there are conflicts to settle.
        if sheet.stem == "ben" and line["id"] in seen:
            return "bug" if ANSWERS[line["id"]] == "other" else "other"
        return line["label"] or answers[line["id"]]

    seen.update(line["id"] for line in fill(sheet, label_of))


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_leads_where_it_says(page, run, here, capsys):
    (here / "tickets.csv").unlink()
    names, printed, seen = {}, "", set()
    answers = SOUGHT if page.stem == "rare_rows" else ANSWERS
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text("utf-8")):
        if language == "python":
            exec(block, names)
            lines = capsys.readouterr().out.splitlines()
            assert set(re.findall(r"  # prints (.*)", block)) <= set(lines)
        elif language == "console":
            # Numbers depend on the answers.
            assert re.search(re.sub(r"\d+", r"-?\\d+", re.escape(block.strip())), printed), printed
        # tests/commands/test_label_studio.py runs sync.
        for line in re.findall(
            r"(?m)^querykit (?!sync)(.*?)(?: +#.*)?$", block * (language == "sh")
        ):
            words = shlex.split(line)
            for sheet in re.findall(r"\S+\.(?:csv|xlsx)", line) * (words[0] == "answer"):
                fill_in(here / sheet, seen, answers)
            if words[0] == "label":
                label_at_the_keyboard(line, answers)
            else:
                assert not re.search("(?m)^querykit: ", printed := run(line))
    for path in here.glob("labelled.*"):
        table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_excel(path)
        assert (table["label"] == table["id"].map(ANSWERS)).mean() > 0.75
    for path in here.glob("sorted"):
        assert {photo.name: photo.parent.name for photo in path.glob("*/*")} == {
            name: answer for name, answer in ANSWERS.items() if name.endswith(".jpg")
        }
