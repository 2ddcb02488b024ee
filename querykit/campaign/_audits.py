"""A campaign's audit: the order in which its rows are drawn, and what its answers say.

The order is fixed once, since a row's chance of being drawn must not depend on later answers.
"""

from typing import Any

import numpy as np

from querykit._inputs.digests import digest_rows
from querykit._inputs.params import make_rng
from querykit._inputs.types import Array, Indices
from querykit.campaign._event_log import EventLog
from querykit.campaign._file import AUDIT, MULTILABEL, REGRESS
from querykit.campaign._predicting import predict_rows
from querykit.evaluation._design import N_STRATA, in_turns, rank_labels, rank_values, stratify
from querykit.evaluation._estimate import share_of
from querykit.evaluation._sample import AuditSample, gaps_in

#: The file's setting "audit": each stratum's ids in the order of drawing, and its share of turns.
Design = list[dict[str, Any]]
#: So small a share of the rest cannot move the estimate by more than a point.
_FEW = 0.01
#: What the interval allows for on rows without an answer, and on those that nothing stands for.
_ALLOWED = {
    REGRESS: ("errors on them as large as the audited rows suggest",) * 2,
    MULTILABEL: ("answers to them as good or as bad as any audited row's",) * 2,
}


def extended(design: Design, log: EventLog, learner: Any, has_model: bool) -> Design:
    """Return the design with strata for the rows that have neither a label nor a stratum."""
    strata = _numbered(strata_of(design, log), log)
    rows = np.flatnonzero(strata == len(design))
    if not len(rows):
        return design
    scores, codes, n_strata = np.zeros(len(rows)), np.zeros(len(rows), np.intp), 1
    if has_model:
        scores, codes = _ranked(*predict_rows(learner, log.X, rows, log.task), log.task)
        n_strata = max(1, round(N_STRATA * len(rows) / np.sum(strata >= 0)))
    parts = stratify(scores, codes, n_strata, make_rng(learner.random_state, len(design)))
    share = len(rows) / len(parts)
    return design + [{"share": share, "ids": log.pool.ids[rows[part]].tolist()} for part in parts]


def _ranked(labels: Array, figures: Array, task: str) -> tuple[Array, Indices]:
    """Return how unsure the model is of each row, and the groups to spread the draws over."""
    if task == REGRESS:
        return rank_values(labels.astype(float), np.nan_to_num(figures))
    if task == MULTILABEL:
        n_doubtful = np.nan_to_num(-np.log(figures.clip(1e-300)))
        return rank_labels(n_doubtful, np.array(list(map(len, labels))))
    return np.nan_to_num(1 - figures), np.unique(labels, return_inverse=True)[1]


def audit_order(design: Design, log: EventLog) -> Indices:
    """Return the pool's rows in the order in which the audit draws them."""
    if not design:
        return np.arange(0)
    order = in_turns(strata_of(design, log), [each["share"] for each in design])
    return order[order < len(log.pool)]


def sample_of(parts: list[Indices], log: EventLog) -> AuditSample:
    """Return the audited rows that stand for those which still have no label."""
    labeled = {each.index for each in log.answers}
    answered = {each.index for each in log.audit_answers}
    rows = np.array(sorted(r for r in answered if log.replaced.get(r) not in labeled), np.intp)
    gaps = gaps_in(batches := _batches(log), answered)
    drawn = log.audited.union(*batches)
    # A skip or a withdrawal still tells something of a row once it is released.
    gaps |= drawn & {each.index for each in [*log.former, *log.given]} - answered
    for part in parts:
        # These were skipped or pending for training when their turn came.
        end = np.flatnonzero(np.isin(part, list(answered))).max(initial=0)
        gaps |= set(part[:end].tolist()) - drawn
    strata = _numbered(parts, log, kept=rows)
    gaps = {row for row in gaps - labeled if row < len(strata)}
    return AuditSample(strata, rows, np.array(sorted(gaps), np.intp))


def audit_findings(design: Design, log: EventLog, learner: Any, precision: float) -> dict[str, Any]:
    """Return the fields of a status that come from the audit."""
    parts = strata_of(design, log)
    sample, n = sample_of(parts, log), len(log.pool)
    drawn, n_rest = np.r_[sample.rows, sample.gaps], int(sample.is_rest.sum())
    labels, figures = predict_rows(learner, log.X, drawn, log.task)
    truth, labels = audit_answers(sample, log), labels[: len(sample.rows)]
    found = {"n_audited": len(sample.rows), "notes": _notes(sample, parts, log, learner)}
    if log.task == REGRESS:
        values = [each.astype(float)[:, None] for each in (truth, labels)]
        return found | {
            whose + name: sample.mean_error(values[0], values[1], power, total)
            for whose, total in [("", n), ("model_", n_rest)]
            for name, power in [("mae", 1), ("rmse", 2)]
        }
    confidence = np.full(n, np.nan)
    # As in the finished table.
    confidence[drawn] = figures.round(4)
    is_right = (truth == labels).astype(bool)
    found["min_confidence"] = sample.min_confidence(confidence, is_right, precision)
    if log.task == MULTILABEL:
        counts = np.column_stack(
            [list(map(len, each)) for each in (truth & labels, truth ^ labels)]
        )
        table = sample.micro_f1(counts, sum(map(len, log.all_answers.values())))
        return found | {"micro_f1": table, "model_micro_f1": sample.micro_f1(counts)}
    right = sample.count(is_right)
    return found | {
        "accuracy": share_of(right, n - n_rest, n),
        "model_accuracy": share_of(right, 0, n_rest),
    }


def audit_answers(sample: AuditSample, log: EventLog) -> Array:
    """Return what people say of the audited rows."""
    answers = {each.index: label for each, label in log.audit_answers.items()}
    return np.fromiter((answers[row] for row in sample.rows.tolist()), object)


def _notes(sample: AuditSample, parts: list[Indices], log: EventLog, learner: Any) -> list[str]:
    """Say what has widened the interval, or may have biased the estimate."""
    n_rest = sample.is_rest.sum()
    unsampled = np.setdiff1d(np.arange(len(parts) + 1), sample.strata[sample.rows])
    # Only rows that had no label at the audit have a stratum.
    unasked = [each.index for each in log.answers if each.index not in log.code_of]
    n_unasked = int(np.isin(unasked, np.concatenate(parts)).sum())
    n_taught = 0
    if learner.y_training is not None and len(learner.y_training) > len(log.answers):
        is_taught = np.isin(log.digests, digest_rows(learner.X_training))
        # Copies of labelled rows are as common in the rest, and do no harm.
        expected = len(sample.rows) * is_taught[sample.is_rest].sum() / max(n_rest, 1)
        n_taught = count if (count := is_taught[sample.rows].sum()) > 2 * expected + 2 else 0
    n_deleted = sum(row >= len(log.pool) for row in log.audited)
    n_waiting = len(log.audited & log.pending.keys() - set(sample.gaps.tolist()))
    n_unsampled = np.sum(np.isin(sample.strata, unsampled) & sample.is_rest)
    n_unasked *= n_unasked > _FEW * n_rest
    for_gaps, for_others = _ALLOWED.get(log.task, ("any answer to them", "all of them to be wrong"))
    # An error is better if it is lower.
    worse, better = ("high", "low") if log.task == REGRESS else ("low", "high")
    counts = {
        "Audit rows that were skipped or passed over: {:,}. The estimate leaves them out, and the "
        f"interval allows for {for_gaps}. Label them to narrow it.": len(sample.gaps),
        "Audit rows that still await an answer, and are not counted: {:,}.": n_waiting,
        "Rows that no audited row stands for, such as new ones: {:,}. The interval allows for "
        f"{for_others}. Audit more rows to narrow it.": n_unsampled,
        "Rows that were labelled after the audit without being asked for: {:,}. If they were hard "
        f"rows, the estimate is too {worse}, and if they were easy ones, too {better}.": n_unasked,
        "The learner was taught {:,} audit rows outside the campaign, so the estimate is too "
        f"{better}. Open the campaign with a new learner.": n_taught,
        "Audit rows that were deleted from the data: {:,}. If they were deleted for being hard, "
        f"and rows like them remain, the estimate is too {better}.": n_deleted,
    }
    return [note.format(count) for note, count in counts.items() if count]


def _batches(log: EventLog) -> list[list[int]]:
    """Return the rows of each call that drew any for the audit."""
    batches: dict[int | None, list[int]] = {}
    for code, (_, event) in log.checks.items():
        given = log.given.get(question := log.by_code[code], [])
        # A second person's answer does not show how far the first has come.
        others = [
            each
            for each in given
            if log.is_overlap(each.code) or event.person not in (None, each.person or event.person)
        ]
        if event.purpose == AUDIT and not (given and others == given):
            batches.setdefault(event.round, []).append(question.index)
    return list(batches.values())


def strata_of(design: Design, log: EventLog) -> list[Indices]:
    """Return the rows of each stratum, in the order of drawing."""
    return [log.pool.find_all(each["ids"]) for each in design]


def _numbered(parts: list[Indices], log: EventLog, kept: Any = ()) -> Indices:
    """Return each row's stratum: -1 if it has a label, and one past the last if it has none."""
    strata = np.full(len(log.pool), len(parts))
    for number, rows in enumerate(parts):
        strata[rows[rows < len(strata)]] = number
    strata[np.setdiff1d([each.index for each in log.all_answers], kept).astype(np.intp)] = -1
    return strata
