"""The commands that compare strategies on labelled data."""

import argparse
import os
import warnings
from pathlib import Path
from typing import Any

from querykit.cli._labeling import add_target_flags


def add_commands(commands: Any) -> None:
    demo = commands.add_parser("demo", help="show the labels saved on scikit-learn's digits")
    demo.add_argument(
        "--out", type=Path, default="querykit-demo.png", help="the plot (default: %(default)s)"
    )
    demo.add_argument("--seeds", type=int, default=3, help="how many runs to average (default: 3)")
    demo.set_defaults(run=_demo, refuse=demo.error)

    bench = commands.add_parser("bench", help="run or resume a study, and write its report")
    bench.add_argument("study", nargs="?", type=Path, help="a TOML file (default: one on digits)")
    bench.add_argument(
        "--out", type=Path, default="querykit-results", help="results folder (default: %(default)s)"
    )
    bench.add_argument("--jobs", type=int, help="processes (default: as many as fill the cores)")
    bench.add_argument("--threads", type=int, default=1, help="threads per process (default: 1)")
    bench.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask scheduler, whose workers replace --jobs"
    )
    bench.set_defaults(run=_bench, to=None)

    about = "write the page of a campaign, or of a study whether it is finished or not"
    report = commands.add_parser("report", help=about, description=about)
    add = report.add_argument
    add("out", type=Path, metavar="FILE|DIR", help="a campaign's file, or a study's folder")
    add("--to", type=Path, metavar="PAGE", help="(default: FILE-report.html, or DIR/report.html)")
    add("--overwrite", action="store_true", help="replace a file that is no report")
    add_target_flags(add)
    report.set_defaults(run=_report)


def _demo(args: argparse.Namespace) -> int:
    if args.seeds < 1:
        args.refuse("--seeds must be at least 1")
    if args.out.is_dir() or not (args.out.parent.is_dir() and os.access(args.out.parent, os.W_OK)):
        args.refuse(f"--out must name a file in a folder that you can write to, not {args.out}")
    from querykit._demo import run_demo

    run_demo(args.out, args.seeds)
    return 0


def _bench(args: argparse.Namespace) -> int:
    from joblib import cpu_count

    from querykit.bench import run_study
    from querykit.bench._study_file import DEFAULT_STUDY

    n_jobs = args.jobs
    if n_jobs is None and args.scheduler is None:
        n_jobs = max(1, cpu_count() // max(1, args.threads))
    workers = {"n_jobs": n_jobs, "n_threads": args.threads, "scheduler": args.scheduler}
    with warnings.catch_warnings():
        # run_study warns its caller of failed runs, which the verdict names anyway.
        warnings.filterwarnings("ignore", category=UserWarning, module=__name__)
        results = run_study(args.study or DEFAULT_STUDY, args.out, **workers)
    _report(args)
    return len(results.failures) > 0


def _report(args: argparse.Namespace) -> int:
    from querykit.bench import Results

    if args.to:
        from querykit._pages import check_replaceable

        check_replaceable(args.to, args.overwrite)
    results, page = Results.load(args.out), args.to or args.out / "report.html"
    if len(summary := results.summary()):
        formats = {"p": "{:.2g}".format, "to_match": "{:,.0f}".format}
        decimals = max(each.decimals for each in results._comparisons.values())
        style = {"na_rep": "", "formatters": formats, "float_format": f"{{:.{decimals}f}}".format}
        metric = results._metrics[0]
        better = "lower" if metric in results._errors else "higher"
        print(f"Scores are {metric}, and {better} is better. The area is the mean over the curve.")
        print(summary.to_string(index=False, **style), end="\n\n")
    print(results.verdict(), end="\n\n", flush=True)
    results.write_report(page)
    print(f"Report: {page}")
    return 0
