"""Everything that the project tells a reader to run."""

import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

from querykit.bench import run_study

ROOT = Path(__file__).parents[1]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
SLOW_PAGES = ("bench", "embeddings", "own_loop", "transformers")
#: tests/commands/test_pages.py follows the pages that work on a sample.
PAGES = [
    pytest.param(page, marks=[pytest.mark.slow] * (page.stem in SLOW_PAGES))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if CODE.search(text := page.read_text("utf-8")) and "\nquerykit sample" not in text
]
STUDIES = [
    study
    for page in sorted(ROOT.glob("docs/*.md"))
    for study in re.findall(r"^```toml\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
]


@pytest.mark.parametrize("study", STUDIES, ids=range(len(STUDIES)))
@pytest.mark.slow
def test_a_pages_study_runs(study, data_folder, tmp_path):
    (tmp_path / "letter.csv").symlink_to(data_folder / "letter.csv")
    (tmp_path / "study.toml").write_text("seeds = 1\n" + re.sub(r"(?m)^seeds = .*", "", study))
    curves = run_study(tmp_path / "study.toml").table.groupby("strategy")["score"]
    assert curves.ngroups > 1
    assert (curves.last() > curves.first()).all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore:'pin_memory' argument is set")
def test_a_pages_code_runs_and_prints_what_it_says(page, capsys, monkeypatch):
    code = "\n".join(CODE.findall(page.read_text("utf-8")))
    # A module of its own, as a reader's script is, so that its classes can be pickled.
    monkeypatch.setitem(sys.modules, "page", module := ModuleType("page"))
    exec(compile(code, str(page), "exec"), vars(module))
    printed = capsys.readouterr().out.splitlines()
    assert printed
    for promised in re.findall(r"^print\(.*  # prints (.*)$", code, re.MULTILINE):
        assert promised in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "least"),
    [
        ("mnist_cnn", 0.85),
        ("banking77_text", 0.7),
        ("banking77_campaign", 0.6),
        ("letter_table", 0.8),
    ],
)
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_a_script_learns(script, least, data_folder, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{script}.py"))
    printed = capsys.readouterr().out
    accuracies = [float(found) for found in re.findall(r"accuracy (\d\.\d+)", printed)]
    assert accuracies[-1] > max(least, accuracies[0])


@pytest.mark.slow
def test_the_transformer_script_compares_seven_strategies(
    data_folder, tmp_path, capsys, monkeypatch
):
    from tiny_transformers import text_model

    text_model(tmp_path / "model", n_labels=77)
    sizes = [
        "--seeds",
        "1",
        "--batch",
        "8",
        "--rounds",
        "1",
        "--pool",
        "30",
        "--test",
        "20",
        "--steps",
        "1",
    ]
    folders = ["--model", str(tmp_path / "model"), "--out", str(tmp_path / "out")]
    monkeypatch.setattr(sys, "argv", ["script", *sizes, *folders])
    results = runpy.run_path(str(ROOT / "examples" / "banking77_transformer.py"))["results"]
    assert results.failures.empty
    assert results.table.groupby("strategy").size().tolist() == [2] * 7
    assert "Uniform Entropy" in capsys.readouterr().out


@pytest.mark.slow
def test_the_speed_benchmark_agrees_with_the_peers():
    command = [sys.executable, ROOT / "benchmarks" / "speed.py", "--scale", "0.02"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "DIFFERENT" not in table
    assert len(table.splitlines()) - 2 == 29


@pytest.mark.slow
def test_the_runner_benchmark_gets_the_same_scores_on_two_cores():
    command = [sys.executable, ROOT / "benchmarks" / "runner.py", "--quick"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert table.count("| same |") == len(table.splitlines()) - 2 == 1


@pytest.mark.slow
def test_the_large_pools_benchmark_gets_the_same_picks_on_workers(tmp_path):
    script = ROOT / "benchmarks" / "large_pools.py"
    command = [sys.executable, script, "--rows", "20000", "--repeats", "1", "--folder", tmp_path]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert table.count("| same |") == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(("part", "n_rows"), [("cost", 2), ("settle", 4), ("check", 1)])
def test_the_campaign_benchmark_prints_its_table(part, n_rows, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["campaign.py", part, "--quick"])
    runpy.run_path(str(ROOT / "benchmarks" / "campaign.py"), run_name="__main__")
    assert len(capsys.readouterr().out.splitlines()) == n_rows + 2


@pytest.mark.slow
@pytest.mark.parametrize("part", ["accuracy", "speed"])
def test_the_benchmark_of_the_commands_prints_its_table(part, data_folder):
    command = [sys.executable, ROOT / "benchmarks" / "commands.py", part, "--quick"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert len(re.findall(r"(?m)^\| .* \| [0-9.]+ \|$", table)) > 1


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--campaign"]])
def test_the_benchmark_of_audits_prints_its_table(flags, data_folder, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr(sys, "argv", ["audit.py", "--sets", "dna", "--draws", "5", *flags])
    runpy.run_path(str(ROOT / "benchmarks" / "audit.py"), run_name="__main__")
    assert re.search(r"(?m)^min +0\.[89]\d* +(1\.0|0\.8)", capsys.readouterr().out)


@pytest.mark.slow
def test_the_benchmark_of_searches_finds_a_reviews_papers_early(data_folder, tmp_path):
    script = runpy.run_path(str(ROOT / "benchmarks" / "search.py"))
    y, order = script["review"]("adhd")[1], script["order"]("adhd", "words", 0, tmp_path)
    assert y[order[: len(y) // 4]].sum() >= 0.95 * y.sum()


@pytest.mark.slow
def test_a_guides_figure_is_drawn_by_its_own_code(tmp_path, monkeypatch):
    out = tmp_path / "figure.png"
    monkeypatch.setattr(sys, "argv", ["figure.py", str(ROOT / "docs/regression.md"), str(out)])
    runpy.run_path(str(ROOT / "benchmarks" / "figure.py"), run_name="__main__")
    assert out.read_bytes().startswith(b"\x89PNG")


def test_the_figure_script_draws_a_stored_study(tmp_path, monkeypatch):
    out = tmp_path / "curves.png"
    monkeypatch.setattr(sys, "argv", ["curves.py", str(ROOT / "tests/bench/format_1"), str(out)])
    runpy.run_path(str(ROOT / "benchmarks" / "curves.py"), run_name="__main__")
    assert out.read_bytes().startswith(b"\x89PNG")
