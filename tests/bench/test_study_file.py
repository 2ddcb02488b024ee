import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from studies import X, scores, y

from querykit import datasets
from querykit.bench import Results, run_study
from querykit.bench._study_file import read_study
from querykit.cli import main

STUDIES = Path(__file__).parents[2] / "benchmarks" / "studies"
STUDY = """\
data = { path = "rows.csv", label = "class" }   # beside this file
model = "logistic"
strategies = ["RandomQuery", "KCenter", { name = "TopRank", measure = "margin" }]
initial = 10
batch = 10
rounds = 2
seeds = 2
"""


@pytest.fixture
def study(tmp_path):
    """Return a function that writes a study beside a table."""
    table = pd.DataFrame(X, columns=list("abcd")).assign(**{"class": np.array(list("xyz"))[y]})
    table.to_csv(tmp_path / "rows.csv")

    def write(text=STUDY, encoding="utf-8"):
        (tmp_path / "study.toml").write_bytes(text.encode(encoding))
        return tmp_path / "study.toml"

    return write


@pytest.mark.slow
def test_a_study_on_letter_learns(data_folder, study):
    text = STUDY.replace("rows.csv", (data_folder / "letter.csv").as_posix())
    summary = run_study(study(text.replace("= 10", "= 100"))).summary()
    assert len(summary) == 3
    assert summary["final"].between(0.45, 0.75).all()


def test_text_categories_and_gaps_are_features_and_the_id_is_not(study, tmp_path):
    def final(**columns):
        table = pd.DataFrame({"key": np.argsort(np.argsort(y)), **columns, "class": y})
        table.to_csv(tmp_path / "rows.csv", index=False)
        text = STUDY.replace('"class" }', '"class", id = "key" }').replace("= 10", "= 30")
        results = run_study(study(text))
        assert results.picks["id"].tolist() == [
            str(table["key"][i]) for i in results.picks["index"]
        ]
        return results.summary()["final"].min()

    words = np.array(["red", "green", "blue"])[y]
    assert final(noise=np.random.default_rng(0).random(200)) < 0.5
    assert final(colour=np.where(y == 0, "", words)) == 1
    assert final(note=[f"item {i} is {word}" for i, word in enumerate(words)]) == 1
    assert final(size=np.where(y == 0, np.nan, y)) == 1


def test_a_file_as_windows_saves_it_is_the_same_study(study):
    clean = run_study(study()).table
    saved = run_study(study(STUDY.replace("\n", "\r\n"), "utf-8-sig")).table
    pd.testing.assert_frame_equal(scores(saved), scores(clean))


@pytest.mark.slow
def test_a_factory_beside_the_file_is_told_about_the_problem(study, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_models.py").write_text(
        "from sklearn.dummy import DummyClassifier\n"
        "def make(input_shape, n_classes, answer):\n"
        "    assert (input_shape, n_classes) == ((4,), 3)\n"
        "    return DummyClassifier(strategy='constant', constant=answer)\n"
    )
    text = STUDY.replace('"logistic"', '{ name = "my_models:make", answer = "x" }')
    table = run_study(study(text), n_jobs=2).table
    assert table.groupby("seed")["score"].nunique().tolist() == [1, 1]


@pytest.mark.parametrize("n_jobs", [None, pytest.param(2, marks=pytest.mark.slow)])
def test_a_module_edited_between_studies_is_read_again(n_jobs, study, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    name = f"edited_{n_jobs}"
    path = study(STUDY.replace('"logistic"', f'"{name}:Model"'))
    finals = []
    for line in ("dummy import DummyClassifier", "naive_bayes import GaussianNB"):
        (tmp_path / f"{name}.py").write_text(f"from sklearn.{line} as Model")
        finals.append(run_study(path, n_jobs=n_jobs).table.query("round == 2")["score"])
    assert finals[0].max() < 0.5 < finals[1].min()


def test_each_data_set_may_have_its_own_budget_and_model(study, tmp_path):
    entries = (
        'data = [{ path = "rows.csv", label = "class", model = { tol = 1e9 } }, '
        '{ name = "digits", title = "numbers", schedule = [15, 60], pool_size = 200 }]'
    )
    path = study(entries + STUDY[STUDY.index("\n") :])
    assert main(["bench", str(path), "--out", str(tmp_path / "out"), "--jobs", "1"]) == 0
    table = Results.load(tmp_path / "out").table.groupby("dataset")
    assert table["n_labels"].agg(set).to_dict() == {"rows": {10, 20, 30}, "numbers": {15, 60}}
    assert table["score"].max()["rows"] < 0.5 < table["score"].max()["numbers"]
    assert "<h2>Wins</h2>" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_a_failing_arm_makes_the_exit_status_one(study, tmp_path, capsys):
    path = study(STUDY.replace("KCenter", "VibrationQuery"))
    assert main(["bench", str(path), "--out", str(tmp_path / "out"), "--jobs", "1"]) == 1
    assert "VibrationQuery failed on rows with 2 of 2 seeds" in capsys.readouterr().out
    assert len(pd.read_csv(tmp_path / "out" / "results.csv")) == 2 * 2 * 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rounds", "round", "'rounds'"),
        ("label", "lable", "'label'"),
        ('"class"', '"clas"', "'class'"),
        ("KCenter", "Kcentre", "'KCenter'"),
        ("measure", "mesure", "'measure'"),
        ("margin", "margins", "'margin'"),
        ("logistic", "logistik", "'logistic'"),
        ('"logistic"', '"sklearn.svm:LinerSVC"', "'LinearSVC'"),
        ('"logistic"', '"no_such_module:make"', "Cannot import"),
        ('path = "rows.csv", label = "class"', 'name = "minst"', "'mnist'"),
        ("rows.csv", "row.csv", "row.csv"),
        ("rows.csv", "data\\some.csv", "Windows path"),
        ('"logistic"', "\u201clogistic\u201d", "curly quotes"),
        ("batch = 10", 'batch = "10"', "batch"),
        ("strategies", "# strategies", "needs a line such as: strategies"),
        ("seeds = 2", "seeds = 2\n#" + "x" * 2**20, "over 1 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_before_any_training(old, new, message, study, tmp_path, capsys):
    path = study(STUDY.replace(old, new))
    assert main(["bench", str(path), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["rows.csv", "big.tsv", "rows.parquet", "rows.npz", "it's images"])
def test_data_in_place_of_a_study_get_a_study_that_is_valid(name, study, tmp_path, capsys):
    path, table = tmp_path / name, pd.DataFrame({"strategies": range(400), "class": [0, 1] * 200})
    if path.suffix == ".npz":
        np.savez(path, X=table[["strategies"]], y=table["class"])
    elif path.suffix == ".parquet":
        table.to_parquet(path)
    elif path.suffix:
        table = table.assign(note="long text " * 300 if name == "big.tsv" else "short")
        table.to_csv(path, sep="\t" if name == "big.tsv" else ",", index=False)
    else:
        for number, label in table.to_numpy():
            (path / str(label)).mkdir(parents=True, exist_ok=True)
            Image.new("L", (2, 2)).save(path / str(label) / f"{number}.png")
    assert main(["bench", str(path), "--out", str(tmp_path / "out")]) == 2
    problem, _, lines = capsys.readouterr().err.partition("\n")
    assert f"{path} is not a study" in problem
    (task,) = read_study(study(lines.replace("LABEL_COLUMN", "class"))).tasks
    assert len(task.y) == 400


def test_a_workbook_or_results_in_place_of_a_study_get_their_own_remedy(tmp_path):
    (tmp_path / "tickets.ods").write_bytes(b"PK\x03\x04\xff")
    with pytest.raises(ValueError, match=r"(?s)tickets\.ods .* as CSV.*tickets\.csv"):
        run_study(tmp_path / "tickets.ods")
    with pytest.raises(ValueError, match="querykit report"):
        run_study(Path(__file__).with_name("format_1"))


def test_a_study_may_have_any_file_name(study, tmp_path):
    assert len(read_study(study().rename(tmp_path / "study.toml.txt")).arms) == 3


def test_another_encoding_is_named(study):
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        run_study(study(encoding="utf-16"))


# The others read files that are not in the project. test_efficiency.py and
# nn/test_transfer_studies.py run them.
COMMITTED = [
    path
    for path in sorted(STUDIES.glob("*.toml"))
    if not path.name.startswith("efficiency") and "source =" not in path.read_text("utf-8")
]


@pytest.mark.parametrize("path", COMMITTED, ids=lambda path: path.name)
def test_a_committed_study_is_valid(path, monkeypatch):
    pytest.importorskip("torch")

    def stand_in(name):
        images = np.zeros((60_000, 3, 1, 1), dtype=np.uint8)
        labels = np.arange(len(images)) % 10
        return datasets.Dataset(name, images, labels, images, labels)

    monkeypatch.setattr(datasets, "load", stand_in)
    monkeypatch.setattr(datasets, "load_file", lambda path: stand_in(path.stem))
    study = read_study(path)
    assert len(study.arms) > 1


def test_a_module_of_another_study_is_not_used_in_its_place(study, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    first = study(STUDY.replace('"logistic"', '"same_name:GaussianNB"'))
    (tmp_path / "same_name.py").write_text("from sklearn.naive_bayes import GaussianNB")
    second = shutil.copytree(tmp_path, tmp_path / "second") / first.name
    assert run_study(first).failures.empty
    with pytest.raises(ValueError, match="'same_name' already stands for"):
        run_study(second)
