"""One HTML page with a study's tables and plots."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from querykit import plots
from querykit._inputs.types import Array
from querykit.bench._classes import per_class, recall_curves, search_verdict, sought_by, work_saved
from querykit.bench._record import Record
from querykit.bench._statistics import Comparison, verdict


def section(
    name: str,
    comparison: Comparison,
    metrics: list[str],
    errors: list[str],
    records: list[Record],
    manifest: dict[str, Any],
) -> dict[str, Any]:
    """Return what the page shows of one data set."""
    table = comparison.table
    runs = table.groupby(["strategy", "seed"])[["fit_time", "query_time"]].sum()
    curves = partial(plots.learning_curves, table, x=comparison.axis, baseline=comparison.baseline)
    others = {f"score_{metric}": metric for metric in metrics[1:]}
    records = [each for each in records if each.dataset == name]
    probed, classes = [each for each in records if each.probe], per_class(records)
    by_class = classes.drop(columns="dataset").pivot(index="class", columns="strategy")
    target = manifest["datasets"][name].get("target", "classification")
    titles = {each: each + " (lower is better)" * (each in errors) for each in metrics}
    return {
        "name": name,
        "target": target,
        "is_error": comparison.sign < 0,
        "format": f",.{comparison.decimals}f",
        "verdict": verdict(comparison, metrics[0]),
        "summary": comparison.summary().join(runs.groupby("strategy").mean(), on="strategy"),
        "models": _models(manifest, name),
        "strategies": classes["strategy"].unique(),
        "classes": by_class.loc[classes["class"].unique()],
        "search": _search(records, sought_by(manifest), comparison.baseline),
        "curves": {
            metric: _picture([partial(curves, y=column, ylabel=titles[metric])], 7.5, 4.5)
            for column, metric in {"score": metrics[0], **others}.items()
        },
        "close_ups": {
            each.strategy: _picture(_panels(each.probe, target), 3.6, 3) for each in probed
        },
    }


def _models(manifest: dict[str, Any], dataset: str) -> dict[str, list[str]]:
    """Return a sentence on each model and its features, with the strategies that it served."""
    found: dict[str, list[str]] = {}
    for label, arm in manifest["strategies"].items():
        stored = arm["model"][dataset]
        # A folder from an earlier release has no such sentences.
        default = f"Model: {stored.get('name') or stored.get('class')}."
        sentence = manifest.get("models", {}).get(dataset, {}).get(label, default)
        found.setdefault(sentence, []).append(label)
    return found


def _search(records: list[Record], positive: Any, baseline: str) -> dict[str, Any] | None:
    if positive is None or not (sentence := search_verdict(records, positive)):
        return None
    options: Any = {"y": "recall", "ylabel": "Share of the class found", "baseline": baseline}

    def draw(ax: Any) -> None:
        plots.learning_curves(recall_curves(records, positive), ax=ax, **options).set_ylim(0, 1.02)

    table = work_saved(records, positive, 0.95)
    return {"verdict": sentence, "table": table, "picture": _picture([draw], 7.5, 4.5)}


def _panels(probe: dict[str, Array], target: str) -> list[Callable[..., Any]]:
    panels: list[Callable[..., Any]] = []
    if "pool_scores" in probe:
        scores, name = probe["pool_scores"], str(probe["measure"]).capitalize()
        panels.append(partial(plots.score_histogram, scores, probe["chosen_scores"], xlabel=name))
        if target == "classification":
            quality = partial(plots.accuracy_by_uncertainty, scores, probe["is_right"])
        else:
            ylabel = "Mean absolute error" if target == "regression" else "Wrong labels per row"
            quality = partial(plots.error_by_uncertainty, scores, probe["errors"], ylabel=ylabel)
        panels.append(partial(quality, xlabel=name))
    if "trajectory" in probe:
        panels.append(partial(plots.trajectories, probe["trajectory"]))
    if "images" in probe:
        panels.append(partial(plots.image_grid, probe["images"], probe["image_labels"]))
    return panels


def _picture(panels: list[Callable[..., Any]], width: float, height: float) -> str:
    """Draw panels side by side, and return them as a data URL."""
    svg = io.BytesIO()
    # Text stays text, so the browser finds the glyphs that matplotlib's own font lacks.
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "querykit", "font.size": 9}
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width * len(panels), height), layout="constrained")
        for draw, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
            draw(ax=ax)
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
