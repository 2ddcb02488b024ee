"""Run a study, from Python or from its file."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from numbers import Integral
from pathlib import Path
from typing import Any

from tqdm import tqdm

from querykit._inputs.params import is_count
from querykit._inputs.types import Rows
from querykit.bench._arms import parse_arms
from querykit.bench._labels import target_of
from querykit.bench._protocol import DEFAULT_SCORING, Protocol
from querykit.bench._results import Results
from querykit.bench._store import Store, new_manifest
from querykit.bench._study import Study, Task, as_seeds
from querykit.bench._study_file import DEFAULT_SEEDS, read_study
from querykit.bench._trial import split_cache
from querykit.bench._workers import Workers, finished, local_workers
from querykit.datasets import Dataset
from querykit.datasets._options import target_of_task
from querykit.models._pipeline import as_estimator


def run(
    estimator: Any,
    strategies: Any,
    X: Rows,
    y: Any,
    *,
    task: str | None = None,
    out: str | Path | None = None,
    initial: float | None = None,
    batch: float | None = None,
    rounds: int | None = None,
    schedule: Sequence[float] | None = None,
    unit: str = "labels",
    seeds: int | Sequence[int] = DEFAULT_SEEDS,
    X_test: Rows | None = None,
    y_test: Any = None,
    X_source: Rows | None = None,
    y_source: Any = None,
    fine_tuning: Mapping[str, Any] | None = None,
    test_size: float | None = None,
    pool_size: float | None = None,
    stratify: bool = False,
    scoring: Any = DEFAULT_SCORING,
    pos_label: Any = None,
    baseline: str | None = None,
    n_jobs: int | None = None,
    n_threads: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
) -> Results:
    """Hide the labels of `X`, let each strategy buy them back, and compare the learning curves.

    One seed gives every strategy the same split, first labels and model initialisation. A
    strategy that fails is reported in a warning and in :attr:`Results.failures`; the others go on.

    Parameters
    ----------
    estimator : estimator, str or dict
        A classifier, regressor, Pipeline, torch module or skorch net, which is cloned; or a model
        as in a study file.
    strategies : list or dict
        Strategies, modAL-style functions, or entries as in a study file. A dict's keys are the
        labels. ``RandomQuery`` is added if there is none, and no other `baseline`.
    X, y : array-like
        The rows, in any form that the estimator takes, and all their labels: classes, numbers,
        or several labels per row as a 0/1 matrix or as sets of names.
    task : {"classify", "multilabel", "regress"}, optional
        Which of those `y` holds. By default the estimator shows that, or else `y` itself, where
        whole numbers are classes.
    out : path, optional
        A folder for the results. A run in a folder that has some resumes from them.
    initial : int or float, optional
        The first labels, drawn at random: a count, a share of the pool, or 0 for a cold start.
        The default is `batch`.
    batch : int or float, default=20
        Labels per round: a count, or a share of the whole pool.
    rounds : int, default=10
        How many batches follow the first labels.
    schedule : list, optional
        In place of those three: the first labels, and then the total after each round.
    unit : {"labels", "bits"}, default="labels"
        With ``"bits"``, `batch` counts bits, and every arm is a :class:`~querykit.OneBitLearner`.
    seeds : int or list, default=10
        How many seeds, counted from 0, or which.
    X_test, y_test : array-like, optional
        Test rows. Without them, each seed holds some of `X` out.
    X_source, y_source : array-like, optional
        Labelled rows of another domain, for a transfer study. A :class:`~querykit.LowBudgetLearner`
        adapts to `X` once per seed, and each total of labels is spent in one shot on that model.
    fine_tuning : dict, optional
        That learner's settings, such as ``{"lr": 0.001}``.
    test_size : int or float, optional
        How many test rows each seed draws: by default a quarter of `X`, or all of `X_test`.
    pool_size : int or float, optional
        How many of the other rows each seed draws as its pool: by default all.
    stratify : bool, default=False
        Draw equally many first labels of each class.
    scoring : str, callable, list or dict, default="accuracy"
        scikit-learn scorers, or the errors ``"rmse"`` and ``"mae"``. Strategies are compared on the
        first. For numbers the default is those two, and for several labels ``"f1_micro"`` and
        ``"f1_macro"``.
    pos_label : label, optional
        Which of two classes is positive for ``"f1"`` and its relatives: by default 1 if that is
        a class, and otherwise the last in sorted order. More classes are macro-averaged.
    baseline : str, optional
        The label of the arm to compare with, in place of random sampling.
    n_jobs : int, optional
        How many processes work at once; -1 is one per core. It does not change the scores.
    n_threads : int, default=1
        Threads for each of them.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers do the runs in place of `n_jobs` processes.
    progress : bool, default=True
        Show a progress bar in a terminal.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> results = run("logistic", ["KCenter"], X, y, batch=5, rounds=2, seeds=3)
    >>> results.table.groupby("strategy").size().to_dict()
    {'KCenter': 9, 'RandomQuery': 9}
    """
    sizes = (initial, batch, rounds, schedule, unit, test_size, pool_size)
    protocol = Protocol(*sizes, stratify, scoring, pos_label, fine_tuning)
    arms, baseline = parse_arms(strategies, baseline, Path.cwd())
    if (X_source is None) != (y_source is None):
        raise ValueError("X_source and y_source go together: pass both or neither.")
    source = None if X_source is None else Dataset("source", X_source, y_source)
    if task is None:
        target = target_of(
            estimator, y, has_class_runs=out is not None and Store(out).is_format_1()
        )
    else:
        target = target_of_task(task)
    data = Dataset("data", X, y, X_test, y_test, target=target)
    tasks = {Task(data, protocol, source): as_estimator(estimator, target)}
    study = Study(tasks, arms, baseline, as_seeds(seeds), Path.cwd())
    return _execute(study, out, _workers(n_jobs, n_threads, scheduler), progress)


def run_study(
    path: str | Path,
    out: str | Path | None = None,
    *,
    n_jobs: int | None = None,
    n_threads: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
) -> Results:
    """Run the study in a TOML file. The other parameters are those of :func:`run`."""
    return _execute(read_study(Path(path)), out, _workers(n_jobs, n_threads, scheduler), progress)


def _workers(
    n_jobs: int | None, n_threads: int, scheduler: str | None
) -> AbstractContextManager[Workers]:
    if not (n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0)):
        raise ValueError(f"n_jobs must be a count, or -1 for every core, not {n_jobs!r}.")
    if not is_count(n_threads):
        raise ValueError(f"n_threads must be an integer of at least 1, not {n_threads!r}.")
    if scheduler is None:
        return nullcontext(local_workers(n_jobs, n_threads))
    if n_jobs is not None:
        raise ValueError(
            "A number of jobs does not go with a scheduler, whose workers are the processes. "
            "Leave one of the two out."
        )
    from querykit.bench._cluster import connected

    return connected(scheduler, n_threads)


def _execute(
    study: Study, out: str | Path | None, processes: AbstractContextManager[Workers], progress: bool
) -> Results:
    """Do the runs that `out` lacks, and warn of those that failed."""
    store = None if out is None else Store(out)
    with processes as workers, store.locked() if store else nullcontext():
        begun = store.begun_arms() if store else {}
        study.arms = [a.resuming(begun[a.label]) if a.label in begun else a for a in study.arms]
        manifest = new_manifest(study.describe())
        records = store.begin(manifest) if store else {}
        trials = [trial for trial in study.trials() if trial.key not in records]
        n_done, n_all = len(records), len(records) + len(trials)
        try:
            bar = tqdm(total=n_all, initial=n_done, unit="run", disable=None if progress else True)
            with bar, closing(finished(trials, workers)) as arrivals:
                for record in arrivals:
                    if store:
                        store.save(record)
                    records[record.key] = record
                    bar.update()
        finally:
            split_cache.clear()
            results = Results(manifest, records)
            if store:
                results._write_tables(store.folder)
    for sentence in results._failure_sentences():
        warnings.warn(sentence, stacklevel=3)
    return results
