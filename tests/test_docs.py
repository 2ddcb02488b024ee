"""The pages' tables and lists, against the code that they describe."""

from pathlib import Path

from samples import EXPORTED

from querykit.models._adapter import NEEDS
from querykit.testing import _RULES

DOCS = Path(__file__).parents[1] / "docs"


def page(name):
    return (DOCS / name).read_text("utf-8")


def table_of_needs():
    lines = [
        "| Strategy | Needs | Of a regressor | Prefers | Serves | Cold start |",
        "| --- " * 6 + "|",
    ]
    for cls in EXPORTED:
        wants = cls().requirements()
        needs = [list(map(" or ".join, wants._choices(target))) for target in (None, "regression")]
        of_regressor = [] if wants.regression_needs is None else needs[1] or ["nothing"]
        serves = ["all"] if len(wants.targets) == 3 else sorted(wants.targets)
        cells = [needs[0], of_regressor, sorted(wants.prefers), serves, [wants.cold_start]]
        lines.append(f"| `{cls.__name__}` | {' | '.join(map(', '.join, cells))} |")
    return "\n".join(lines).replace("|  |", "| |").replace("|  |", "| |")


def test_the_table_of_needs_is_what_the_strategies_require():
    table = table_of_needs()
    assert f"\n\n{table}\n\n" in page("strategies.md"), f"Put this in strategies.md:\n{table}"


def test_every_need_is_explained():
    assert [need for need in NEEDS if f"\n| {need} |" not in page("strategies.md")] == []


def test_every_rule_of_check_strategy_is_listed():
    assert [rule for rule in _RULES if f"\n| {rule} |" not in page("extending.md")] == []


def test_every_strategy_is_in_the_api_reference():
    lines = page("api.rst").splitlines()
    assert [c for c in EXPORTED if f".. autoclass:: querykit.{c.__name__}" not in lines] == []
