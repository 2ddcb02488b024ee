"""Print how far each strategy of a finished study is above one of them, with 95% intervals.

    python benchmarks/differences.py RESULTS_FOLDER LABEL

The figures are points of the mean score over the learning curve, paired by seed.
"""

import argparse

import pandas as pd

from querykit.bench import Results
from querykit.bench._statistics import paired


def differences(results: Results, label: str) -> pd.DataFrame:
    """Return a row for each data set and for their mean, and a column for each other strategy."""
    areas = {name: 100 * each.areas() for name, each in results._comparisons.items()}
    if len(areas) > 1:
        areas["mean"] = sum(areas.values()) / len(areas)

    def cell(ours: pd.Series, theirs: pd.Series) -> str:
        found = paired(ours, theirs)
        return f"{found.gain:+.1f} ± {found.high - found.gain:.1f}"

    rows = {
        name: {other: cell(area[other], area[label]) for other in area if other != label}
        for name, area in areas.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("label")
    args = parser.parse_args()
    results = Results.load(args.folder)
    if args.label not in (labels := results.table["strategy"].unique().tolist()):
        parser.error(f"The study has no strategy {args.label!r}. It has {labels}.")
    print(differences(results, args.label).to_string())
