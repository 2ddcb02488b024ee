"""One HTML page on a campaign: how good its labels are, its progress and agreement."""

import math
from collections import Counter, defaultdict
from itertools import combinations
from typing import Any

import numpy as np

from querykit._inputs.types import Array
from querykit._pages import render
from querykit.campaign._audits import audit_answers, sample_of, strata_of
from querykit.campaign._event_log import EventLog
from querykit.campaign._file import AUDIT, CLASSIFY, MULTILABEL, REGRESS, SEARCH, File
from querykit.campaign._predicting import predict_rows
from querykit.campaign._search import reading_order
from querykit.campaign._status import Status
from querykit.evaluation._estimate import three_digits
from querykit.evaluation._sample import AuditSample

_MOST_LISTED, _MOST_POINTS = 15, 400


def report_page(design: Any, log: EventLog, learner: Any, status: Status, **more: Any) -> str:
    """Return the page. The learner must be the one that `status` was made with."""
    audit = None
    if status.n_audited:
        details = {REGRESS: _errors, MULTILABEL: _labels}.get(log.task, _classes)
        audit = details(sample_of(strata_of(design, log), log), log, learner, status)
    return render(
        "campaign",
        name=log.path.stem,
        status=status,
        n_rows=len(log.pool),
        findings=status._findings(),
        drift="" if status.drift is None or log.task == CLASSIFY else status._drift_in_words(),
        audit=audit,
        numbers=_quartiles(list(log.all_answers.values())) if log.task == REGRESS else None,
        disputes=_disputes(log),
        **more,
    )


def history_of(file: File, log: EventLog, status: Status, positive: Any) -> dict[str, Any]:
    """Return what the page shows of the file's past, and the audit's design."""
    days = Counter(time[:10] for _, time, event in file.events(0) if event.kind == "answer")
    if positive is None:
        points = np.array([(n, 100 * share) for n, share in status.changes]).reshape(-1, 2)
        chart = _chart(points, "Labels trained on", "Predictions changed by a round (%)")
    else:
        labels = {each.index: label for each, label in log.answers.items()}
        found = np.cumsum([0, *(labels[r] == positive for r in reading_order(log) if r in labels)])
        chart = _chart(np.c_[np.arange(len(found)), found], "Rows read", "Relevant rows found")
    search = None if positive is None else file.get(SEARCH) | {"positive": positive}
    return {
        "design": file.get(AUDIT),
        "search": search,
        "days": sorted(days.items()),
        "chart": chart,
    }


def _classes(sample: AuditSample, log: EventLog, learner: Any, status: Status) -> dict[str, Any]:
    """Return the finished table's results by class, and the model's commonest confusions."""
    people = {each.index: label for each, label in log.all_answers.items()}
    rows = np.flatnonzero(sample.strata >= 0)
    labels = predict_rows(learner, log.X, rows)[0].tolist()
    used = {*people.values(), *labels}
    names = [each for each in dict.fromkeys([*status.counts, *labels]) if each in used]
    code = {each: number for number, each in enumerate(names)}
    predicted = np.full(len(log.pool), -1)
    predicted[rows] = [code[each] for each in labels]
    truth = np.array([code[people[row]] for row in sample.rows.tolist()], np.intp)
    known = np.diag(np.bincount([code[each] for each in people.values()], minlength=len(names)))
    scores, macro_f1 = sample.per_class(predicted, truth, known)
    estimated = sample.confusions(predicted, truth, len(names))
    seen = Counter(zip(truth.tolist(), predicted[sample.rows].tolist(), strict=True))
    pairs = sorted((pair for pair in seen if pair[0] != pair[1]), key=lambda pair: -estimated[pair])
    return {
        "classes": dict(zip(names, scores, strict=True)),
        "n_checked": Counter(names[code] for code in predicted[sample.rows]),
        "macro_f1": macro_f1,
        "n_confusions": len(pairs),
        "confusions": [
            (names[true], names[given], seen[true, given], estimated[true, given])
            for true, given in pairs[:_MOST_LISTED]
        ],
    }


def _labels(sample: AuditSample, log: EventLog, learner: Any, status: Status) -> dict[str, Any]:
    """Return the finished table's results for each of several labels."""
    rows, truth, n = np.flatnonzero(sample.strata >= 0), audit_answers(sample, log), len(log.pool)
    rows_with = defaultdict(list)
    for row, names in zip(rows, predict_rows(learner, log.X, rows, log.task)[0], strict=True):
        for name in names:
            rows_with[name].append(row)
    scores, n_checked = {}, {}
    for name, count in (dict.fromkeys(rows_with, 0) | status.counts).items():
        has_label = np.zeros(n, dtype=bool)
        has_label[rows_with[name]] = True
        belongs = np.array([name in each for each in truth])
        scores[name] = sample.one_class(has_label, belongs, n, count)
        n_checked[name] = int(has_label[sample.rows].sum())
    ordered = {name: scores[name] for name in status.counts | scores}
    return {"classes": ordered, "n_checked": n_checked}


def _errors(sample: AuditSample, log: EventLog, learner: Any, status: Status) -> dict[str, Any]:
    """Return a plot of people's numbers for the audited rows against the model's."""
    predicted = predict_rows(learner, log.X, sample.rows, log.task)[0]
    points = np.c_[predicted, audit_answers(sample, log)].astype(float)
    ticks = [_ticks(points.max(), points.min(), is_whole=False)] * 2
    return {"chart": _chart(points, "The model's number", "People's number", ticks)}


def _quartiles(numbers: list[float]) -> list[str]:
    return list(map(three_digits, np.quantile(numbers, np.linspace(0, 1, 5)))) if numbers else []


def _disputes(log: EventLog) -> list[tuple[tuple[str, ...], int]]:
    """Count the rows on which people chose each pair of classes, or differ on one of several."""
    if log.task == REGRESS:
        return []
    if log.task == MULTILABEL:
        sets = (list(votes.opinions.values()) for votes in log.votes.values() if votes.opinions)
        names = (sorted(each[0].union(*each) - each[0].intersection(*each)) for each in sets)
        found = Counter[tuple[str, ...]]((str(name),) for each in names for name in each)
        return found.most_common(_MOST_LISTED)
    answers = (sorted({*map(str, votes.opinions.values())}) for votes in log.votes.values())
    pairs = Counter[tuple[str, ...]](pair for each in answers for pair in combinations(each, 2))
    return pairs.most_common(_MOST_LISTED)


def _chart(points: Array, x_label: str, y_label: str, ticks: Any = None) -> dict[str, Any] | None:
    """Return points and ticks, in shares of the plot's width and height."""
    if len(points) < 2:
        return None
    ticks = ticks or [_ticks(most) for most in points.max(axis=0)]
    some = np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).round().astype(int))
    starts, ends = np.array([(each[0], each[-1]) for each in ticks]).T
    places = (points[some] - starts) / (ends - starts)
    x, y = ([(f"{t:,.12g}", at / (len(each) - 1)) for at, t in enumerate(each)] for each in ticks)
    return {"points": places.tolist(), "x": x, "y": y, "x_label": x_label, "y_label": y_label}


def _ticks(most: float, least: float = 0, *, is_whole: bool = True) -> list[float]:
    """Return about six round numbers from `least` to `most`."""
    smallest = max((most - least) / 6, is_whole) or abs(most) or 1
    steps = (factor * 10.0 ** math.floor(math.log10(smallest)) for factor in (1, 2, 5, 10))
    step = next(each for each in steps if each >= smallest)
    first = math.floor(least / step)
    return [at * step for at in range(first, max(first + 1, math.ceil(most / step)) + 1)]
