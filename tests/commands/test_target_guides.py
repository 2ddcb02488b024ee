"""The commands of the guides to regression and to several labels, followed step by step."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tickets import TRUTH, fill

DOCS = Path(__file__).parents[2] / "docs"
pytestmark = pytest.mark.slow


def follow(page, run, here, answers):
    """Return all that the page's commands print, and the finished table."""
    printed = ""
    for line in re.findall(r"(?m)^querykit (.*?)(?: +#.*)?$", (DOCS / page).read_text("utf-8")):
        if line.startswith("answer"):
            fill(here / line.split()[-1], lambda row: answers[row["id"]])
        printed += run(line)
    assert not re.search("(?m)^querykit: ", printed)
    return printed, pd.read_csv(here / "finished.csv")


def test_a_number_is_predicted_for_every_row(run, here):
    mixes = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["cement", "water"])
    strength = 40 * mixes["cement"] - 20 * mixes["water"] ** 2
    mixes.rename(index="mix{}".format).to_csv(here / "mixes.csv", index_label="id")
    answers = {f"mix{row}": f"{value:.2f}".replace(".", ",") for row, value in strength.items()}
    printed, table = follow("regression.md", run, here, answers)
    assert "MAE" in printed
    assert "RMSE" in printed
    assert (table["label"] - strength).abs().mean() < 1
    assert (table["uncertainty"][table["label_source"] == "model"] > 0).all()


def test_several_labels_are_predicted_for_every_row(run, here):
    cells = {"billing": "billing; urgent", "bug": "bug", "other": "(none)"}
    answers = {id_: cells[topic] for id_, topic in TRUTH.items()}
    printed, table = follow("multilabel.md", run, here, answers)
    assert "micro-f1" in printed.lower()
    by_model = table[table["label_source"] == "model"]
    assert (by_model["label"] == by_model["id"].map(answers)).mean() > 0.6
