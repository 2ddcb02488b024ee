"""What a study found."""

from collections import Counter
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from querykit._inputs.params import check_recall
from querykit._pages import render
from querykit.bench._classes import per_class, recall_curves, search_verdict, sought_by, work_saved
from querykit.bench._record import Key, Record
from querykit.bench._report import section
from querykit.bench._scoring import ERRORS
from querykit.bench._statistics import LEVEL, Comparison, listed, verdict
from querykit.bench._store import Store, keys_of
from querykit.datasets._cells import escape_cell
from querykit.datasets._writing import write_whole

_TIMES = ["fit_time", "query_time", "score_time"]
_SUMMARY = ["seeds", "area", "gain", "low", "high", "p", "final", "to_match"]


class Results:
    """The outcome of :func:`run` or :func:`run_study`. :meth:`load` reads it from a folder."""

    def __init__(self, manifest: dict[str, Any], records: Mapping[Key, Record]) -> None:
        self._manifest = manifest
        keys = keys_of(manifest)
        self._records = [records[key] for key in keys if key in records]
        self._n_missing = len(keys) - len(self._records)
        rules = next(iter(manifest["datasets"].values()))
        self._axis = "bits" if rules["unit"] == "bits" else "n_labels"
        self._metrics: list[str] = [name for name, _ in rules["scoring"]]
        #: The metrics of which less is better.
        self._errors = [name for name, each in rules["scoring"] if each in list(ERRORS)]

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read a study's folder, also while it runs or after it was cut off."""
        return cls(*Store(folder).read())

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per data set, strategy, seed and round, as in ``results.csv``."""
        bits = ["bits", "bits_spent"] if self._axis == "bits" else []
        scores = ["score", *(f"score_{name}" for name in self._metrics[1:])]
        rows = [record.key._asdict() | row for record in self._records for row in record.rounds]
        return pd.DataFrame(
            rows, columns=[*Key._fields, "round", "n_labels", *bits, *scores, *_TIMES]
        )

    @cached_property
    def picks(self) -> pd.DataFrame:
        """One row per pick, as in ``picks.csv``. ``index`` is its position in the data."""
        batches = [record.key._asdict() | each for record in self._records for each in record.picks]
        lists = [key for key in ("id", "guess") if any(key in each for each in batches)]
        columns: dict[str, list[Any]] = {
            key: [] for key in [*Key._fields, "round", "index", *lists]
        }
        for batch in batches:
            for key, column in columns.items():
                value = batch.get(key)
                column += value if isinstance(value, list) else [value] * len(batch["index"])
        return pd.DataFrame(columns)

    @property
    def failures(self) -> pd.DataFrame:
        """One row per failed run, with its ``error`` and ``traceback``."""
        rows = [(*each.key, each.error, each.traceback) for each in self._records if each.error]
        return pd.DataFrame(rows, columns=[*Key._fields, "error", "traceback"])

    def summary(self) -> pd.DataFrame:
        """Return a row per data set and strategy, best first.

        ``area`` is the mean height of the learning curve, and ``gain`` its mean paired difference
        from the baseline's, with the 95% interval from ``low`` to ``high`` and the Holm-corrected
        ``p``. ``final`` is the last score, and ``to_match`` the labels (or bits) at which the mean
        curve reaches the baseline's last score, or NaN if it never does. For an error such as
        ``"rmse"``, ``gain`` is how far it is below the baseline's, so that more is better.
        """
        columns = ["dataset", "strategy", *_SUMMARY]
        parts = [each.summary().assign(dataset=name) for name, each in self._comparisons.items()]
        return (
            pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)
        )

    def per_class(self) -> pd.DataFrame:
        """Return the last model's ``precision``, ``recall`` and ``f1`` for each ``class``.

        There is a row per data set, strategy and class (or label), from the test rows of all seeds
        together. A regression has none.
        """
        return per_class(self._records)

    def recall_curves(self, positive: Any = None) -> pd.DataFrame:
        """Return, for each run, the share of one class's rows that its first ``n_labels`` hold.

        `positive` is that class. The default is the one that a :class:`~querykit.RelevanceQuery`
        of the study looks for, or else the rarest. Studies of transfer or of bits have no curves,
        and neither have those of numbers or of several labels.
        """
        return recall_curves(self._records, self._sought(positive))

    def wss(self, positive: Any = None, *, recall: float = 0.95) -> pd.DataFrame:
        """Return the work saved over sampling, with a row per data set and strategy.

        ``wss`` is `recall` less the share of the pool that was read to reach it, as a mean over the
        seeds, and ``worst`` is the lowest. Both are NaN unless all seeds have ``reached`` it. The
        column ``recall`` is the final one. `positive` is as in :meth:`recall_curves`.
        """
        check_recall(recall)
        return work_saved(self._records, self._sought(positive), recall)

    def ranks(self) -> pd.DataFrame:
        """Return each strategy's rank by gain on each data set, in the order of their ``mean``.

        Only strategies with results on every data set are ranked.
        """
        gains = {name: each.mean_gains() for name, each in self._comparisons.items()}
        ranks = pd.DataFrame(gains).dropna().rank(ascending=False)
        ranks = ranks.rename_axis(index="strategy", columns="dataset")
        ranks.insert(0, "mean", ranks.mean(axis=1), allow_duplicates=True)
        return ranks.iloc[ranks.iloc[:, 0].argsort(kind="stable")]

    def wins(self) -> pd.DataFrame:
        """Count the data sets on which the row's strategy significantly beats the column's."""
        counts = Counter(pair for each in self._comparisons.values() for pair in each.wins())
        names = list(dict.fromkeys([*self.ranks().index, *self.table["strategy"].unique()]))
        return pd.DataFrame([[counts[a, b] for b in names] for a in names], names, names)

    def verdict(self) -> str:
        """Say who wins, or that the seeds cannot tell. Failures and missing runs are named."""
        several = len(self._manifest["datasets"]) > 1
        metric, comparisons = self._metrics[0], self._comparisons.items()
        lines, positive = [], self._sought(None)
        for name, each in comparisons:
            own = [record for record in self._records if record.dataset == name]
            found = "" if positive is None else search_verdict(own, positive)
            found = found and f"{found}\nBy the model's {metric} on the test rows: "
            lines.append(f"{name}: " * several + found + verdict(each, metric))
        return "\n".join([*self._overall(), *lines, *self._gaps()])

    def write_report(self, path: str | Path) -> None:
        """Write the tables and plots as one HTML file that needs no other."""
        comparisons = self._comparisons.items()
        page = render(
            "study",
            level=LEVEL,
            manifest=self._manifest,
            metric=self._metrics[0],
            unit="Bits" if self._axis == "bits" else "Labels",
            overall=self._overall(),
            gaps=self._gaps(),
            ranks=self.ranks() if len(comparisons) > 1 else None,
            wins=self.wins() if len(comparisons) > 1 else None,
            sections=[
                section(*each, self._metrics, self._errors, self._records, self._manifest)
                for each in comparisons
            ],
            failures=self.failures.drop_duplicates(["dataset", "strategy", "error"]),
            warnings=Counter(text for each in self._records for text in each.warnings),
        )
        write_whole(Path(path), page.encode())

    @cached_property
    def _comparisons(self) -> dict[str, Comparison]:
        sign = -1 if self._metrics[0] in self._errors else 1
        return {
            name: Comparison(rows, self._axis, self._manifest["baseline"], sign)
            for name, rows in self.table.groupby("dataset", sort=False)
        }

    def _sought(self, positive: Any) -> Any:
        return sought_by(self._manifest) if positive is None else positive

    def _overall(self) -> list[str]:
        if len(self._comparisons) < 2 or (ranks := self.ranks().iloc[:, 0]).empty:
            return []
        best = listed(ranks.index[ranks == ranks.min()])
        return [
            f"Best mean rank over {len(self._comparisons)} data sets: {best} ({ranks.min():.1f})."
        ]

    def _failure_sentences(self) -> list[str]:
        return [
            f"{strategy} failed on {dataset} with {len(runs)} of {len(self._manifest['seeds'])} "
            f"seeds. {runs['error'].iloc[0]}"
            for (dataset, strategy), runs in self.failures.groupby(["dataset", "strategy"])
        ]

    def _gaps(self) -> list[str]:
        missing = f"Not run yet: {self._n_missing} of {self._n_missing + len(self._records)} runs."
        return self._failure_sentences() + [missing] * bool(self._n_missing)

    def _write_tables(self, folder: Path) -> None:
        for name, table in {"results.csv": self.table, "picks.csv": self.picks}.items():
            texts = table.columns.intersection(["dataset", "strategy", "id", "guess"])
            # With the cache, each of the many repeated names is escaped once.
            safe = table.assign(**table[texts].map(cache(escape_cell), na_action="ignore"))
            write_whole(folder / name, safe.to_csv(index=False, lineterminator="\n").encode())

    def __repr__(self) -> str:
        return self.verdict()
