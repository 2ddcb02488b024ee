"""The commands that take a table or a folder of photos to its labels."""

import argparse
import dataclasses
import difflib
import getpass
import json
import math
import shlex
import shutil
import sys
import time
from collections import Counter
from importlib import resources
from pathlib import Path
from typing import Any

from querykit._inputs.errors import logger, needs_extra
from querykit.campaign._choosing import DEFAULT_ROWS
from querykit.campaign._classes import refuse_numbers
from querykit.campaign._export import HOW_TO_FILL
from querykit.campaign._file import AUDIT, MULTILABEL, REGRESS, REVIEW, TRAIN
from querykit.campaign._status import FIGURE, Status
from querykit.campaign._task import TASKS
from querykit.campaign.connectors._csv import text_of
from querykit.cli._classes_file import read_classes
from querykit.datasets._cells import printable
from querykit.datasets._formats import existing

_WATCH_SECONDS, _CLASSES_SHOWN = 5, 12
#: "relevant" and "irrelevant" are less alike than this.
_MISSPELT = 0.9
_OF_FORMAT = ["sheet", "encoding", "separator", "skip_lines", "quoted"]
_OF_DATA = ["text", "id", "label", "features", "show", "drop", "categorical", "missing", "decimal"]


def add_commands(commands: Any) -> None:
    def command(run: Any, about: str, first: str | None = "FILE") -> Any:
        parser = commands.add_parser(run.__name__.strip("_"), help=about, description=about)
        parser.set_defaults(run=run)
        if first == "FILE":
            parser.add_argument("file", type=Path, metavar=first, help="the campaign's file")
        elif first:
            _add_data_flags(parser)
        return parser.add_argument

    add = command(_label, "label rows at the keyboard", "DATA")
    add("--by", metavar="NAME", help="who answers (default: your login name)")
    add("-n", type=_count, help="stop after so many rows (default: 200 to audit, 20 to review)")
    _add_purpose_flags(add)

    add = command(_predict, "write all rows with a person's label or the model's")
    add(
        "--to",
        type=Path,
        required=True,
        help="a .csv, .tsv, .xlsx, .parquet or .jsonl file, or a folder",
    )
    add("--data", type=Path, help="label the rows of this file or folder instead")
    add("--overwrite", action="store_true", help="replace a file that may hold someone's work")
    _add_format_flags(add)

    add = command(_status, "show the counts, the accuracy and what to do next")
    add_target_flags(add)
    add("--json", action="store_true", help="print it for a program")

    command(_init, "start a campaign on a table or a folder of photos", "DATA")

    add = command(_ask, "write the next rows to a spreadsheet")
    add(
        "--to",
        type=Path,
        required=True,
        action="append",
        help="a .csv or .xlsx file for each person",
    )
    add("-n", type=_count, help="the rows in each sheet (default: 50; 200 to audit, 20 to review)")
    _add_purpose_flags(add)
    add("--by", action="append", default=[], metavar="NAME", help="whom each sheet is for")
    add(
        "--overlap",
        type=float,
        default=0,
        metavar="SHARE",
        help="rows that two people get, as 0.2",
    )
    for name, about in (
        ("pending", "the rows that still await an answer"),
        ("labelled", "the labelled rows, for correction"),
        ("conflicts", "the rows on which people disagree, to settle them"),
    ):
        add(f"--{name}", dest="rows", action="append_const", const=name, help=f"write {about}")
    add("--no-suggestions", action="store_true", help="leave out the model's guesses")
    add("--overwrite", action="store_true", help="replace a file that may hold someone's work")

    add = command(_answer, "store the labels of filled-in spreadsheets")
    add("sheets", type=Path, nargs="+", metavar="SHEET", help="a .csv or .xlsx file")
    add("--by", metavar="NAME", help="who filled it in")
    add("--encoding", default="utf-8", help="of a CSV file (default: %(default)s)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark in 1,234: . or ,")

    add = command(_sync, "exchange tasks and answers with Label Studio")
    add("--label-studio", required=True, metavar="URL", help="the key is in LABEL_STUDIO_API_KEY")
    add("-n", type=int, default=50, help="the tasks to keep open (default: %(default)s)")
    _add_purpose_flags(add)
    add("--watch", action="store_true", help="go on until Ctrl-C")

    add = command(_classes, "list, add, rename or merge classes")
    add("--add", action="append", default=[], metavar="NAME")
    add("--rename", action="append", default=[], nargs=2, metavar=("OLD", "NEW"))
    add("--merge", action="append", default=[], nargs=2, metavar=("OLD", "INTO"))

    add = command(_withdraw, "take back the labels of rows")
    add("ids", nargs="+", metavar="ID")
    add("--by", metavar="NAME", help="take back only this person's answers")

    add = command(_release, "let pending or skipped rows be asked for again")
    add("ids", nargs="*", metavar="ID", help="(default: all pending rows)")
    add("--skipped", action="store_true", help="release all skipped rows instead")

    add = command(_sample, "write tickets.csv or photos/, to try querykit on", None)
    add("kind", nargs="?", choices=["tickets", "photos"], default="tickets")


def add_target_flags(add: Any) -> None:
    share = {"type": float, "default": 0.95, "metavar": "SHARE"}
    add("--precision", **share, help="how often the model's sure labels must be right (0.95)")
    add("--recall", **share, help="how many of the relevant rows a search must find (0.95)")


def _add_purpose_flags(add: Any) -> None:
    for name, about in (
        (AUDIT, "rows from which status estimates the accuracy"),
        (REVIEW, "the labelled rows whose labels are most likely wrong"),
    ):
        add(f"--{name}", dest="purposes", action="append_const", const=name, help=f"take {about}")


def _purpose(args: argparse.Namespace) -> str:
    if len(purposes := set(args.purposes or [TRAIN])) > 1:
        raise ValueError("Give --audit or --review, not both.")
    return str(purposes.pop())


def _add_data_flags(parser: argparse.ArgumentParser) -> None:
    add, columns = parser.add_argument, {"action": "append", "metavar": "COLUMN"}
    add("data", type=Path, metavar="DATA", help="a table, a folder of photos, or a campaign's file")
    add("--out", type=Path, metavar="FILE", help="the campaign's file (default: DATA.querykit)")
    add("--classes", metavar="A,B,C", help="the classes, with commas between them")
    add(
        "--classes-file", type=Path, metavar="PATH", help='a class on each line, as "name: meaning"'
    )
    add(
        "--task",
        choices=TASKS,
        help="one class a row (default), several labels, a number, or a search for a rare class",
    )
    add("--positive", metavar="CLASS", help="the class that a search is for (default: relevant)")
    add("--words", metavar="TEXT", help="a few words for a search to start from")
    add("--text", **columns, help="a column of texts, if that is not obvious")  # type: ignore[arg-type]
    add("--id", metavar="COLUMN", help="a column that names the rows")
    add("--label", metavar="COLUMN", help="a column with the labels so far")
    add("--features", metavar="tfidf|table|MODEL", help="how rows are compared (default: a model)")
    add("--show", **columns, help="a further column for the labeller to see")  # type: ignore[arg-type]
    add("--keep-labels", action="store_true", help="go on although most labelled rows have changed")
    add = parser.add_argument_group("reading a table").add_argument
    add("--drop", **columns, help="a column not to learn from")  # type: ignore[arg-type]
    add("--categorical", **columns, help="a column of codes")  # type: ignore[arg-type]
    add("--missing", action="append", metavar="CELL", help="a value that means no value")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    _add_format_flags(add)


def _add_format_flags(add: Any) -> None:
    add("--sheet", metavar="NAME", help="the worksheet of an .xlsx file")
    add("--encoding", help="such as cp1252 (default: utf-8)")
    add("--separator", metavar="MARK", help="between the cells (default: the header's)")
    add("--skip-lines", type=int, metavar="N", help="the lines above the header")
    add("--no-quotes", dest="quoted", action="store_const", const=False, help="quotes are text")


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a number of rows, not {text!r}")
    return int(text)


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _say(*lines: object) -> None:
    print(*(printable(str(line), keep="\n") for line in lines), sep="\n", flush=True)


def _open(path: Path, *, needs_rows: bool = False) -> Any:
    with needs_extra("cli", "This command"):
        from querykit.campaign._file_campaign import FileCampaign, open_any
    campaign = open_any(path)
    # For a campaign that was started from Python, this raises the reason.
    return FileCampaign(path) if needs_rows and type(campaign) is not FileCampaign else campaign


def _start(args: argparse.Namespace) -> Any:
    with needs_extra("cli", "This command"):
        from querykit.campaign._file_campaign import FileCampaign
    return FileCampaign(
        args.data,
        args.out,
        classes=read_classes(args.classes, args.classes_file),
        check_rows=not args.keep_labels,
        refit=False,
        **{
            key: getattr(args, key) for key in ["task", "positive", "words", *_OF_DATA, *_OF_FORMAT]
        },
    )


def _name(campaign: Any) -> str:
    path: Path = campaign._log.path
    return shlex.quote(
        str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    )


def _next_steps(status: Status, name: str) -> list[str]:
    is_searching = status.n_relevant is not None and not status.should_stop
    is_done = status.should_stop and status.task not in (REGRESS, MULTILABEL)
    n_classes = sum(map(bool, status.counts.values()))
    can_predict = {REGRESS: status.n_labeled, MULTILABEL: n_classes}.get(status.task, n_classes > 1)
    steps = [
        (is_searching and status.skipped, "read the skipped rows", "release {} --skipped"),
        (status.conflicts, "settle the conflicts", "ask {} --conflicts --to conflicts.xlsx"),
        (status.pending, "store the sheets that are out", "answer {} SHEET"),
        (status.n_open and not is_done, "label rows", "label {}"),
        (
            can_predict and not is_searching,
            "write the table",
            "predict {} --to labelled.xlsx",
        ),
    ]
    return [f"{job}: querykit {command.format(name)}" for is_due, job, command in steps if is_due]


def _say_next(campaign: Any) -> None:
    status = campaign._progress()
    _say(str(status).partition("\n")[0], *status._findings(), *status.notes)
    if campaign._log.audit_answers:
        _say(f"For the {FIGURE[campaign._log.task]}: querykit status {_name(campaign)}")
    _say(*(f"Next, {step}" for step in _next_steps(status, _name(campaign))))


def _say_reviewed(campaign: Any, labels: dict[int, Any], reviewed: set[int]) -> None:
    """Say what reviews have changed, given the labels and the reviewed rows before them."""
    with campaign._open():
        rows, now = campaign._log.reviewed - reviewed, campaign._labels()
    if rows:
        n_changed = sum(labels.get(row) != now.get(row) for row in rows)
        _say(f"Reviewed {_many(len(rows), 'label')}, of which {n_changed:,} changed.")


def _init(args: argparse.Namespace) -> None:
    campaign = _start(args)
    from querykit.campaign._queue import choose_ahead

    _say(f"{_name(campaign)}: {(status := campaign._progress()).source}")
    listed = ", ".join(map(str, list(status.counts)[:_CLASSES_SHOWN])) or "none yet"
    more = len(status.counts) - _CLASSES_SHOWN
    if campaign.task == REGRESS:
        _say("Each row gets a number.")
    else:
        title = "Classes" + ", of which a row may have several" * (campaign.task == MULTILABEL)
        _say(f"{title}: {listed}" + (f" and {more} more" if more > 0 else ""))
    choose_ahead(campaign)
    _say_next(campaign)


def _label(args: argparse.Namespace) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ValueError("label needs a terminal. In a script, use init, ask and answer.")
    with needs_extra("cli", "Labelling at the keyboard"):
        from querykit.cli._keyboard_tasks import keyboard_for
    purpose, campaign = _purpose(args), _start(args)
    _say(f"{_name(campaign)}: {campaign._progress().source}")
    by = " ".join((args.by or "").split()) or getpass.getuser()
    before = campaign._labels(), set(campaign._log.reviewed)
    keyboard_for(campaign, by, purpose, args.n or DEFAULT_ROWS.get(purpose)).run()
    _say_reviewed(campaign, *before)
    _say_next(campaign)


def _status(args: argparse.Namespace) -> None:
    campaign = _open(args.file)
    status = campaign.status(precision=args.precision, recall=args.recall)
    steps = _next_steps(status, _name(campaign)) if status.source else []
    if args.json:
        # JSON has neither NaN nor infinity.
        fields = dataclasses.asdict(status, dict_factory=_without_nan)
        print(
            json.dumps(
                {"n_labeled": sum(status.counts.values()), **fields, "next": steps}, indent=2
            )
        )
    else:
        _say(*filter(None, [status.source]), status, *(f"Next, {step}" for step in steps))


def _without_nan(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: None if value != value or value == math.inf else value for key, value in pairs}


def report(args: argparse.Namespace) -> None:
    """Write a campaign's page."""
    page = args.to or args.out.with_name(f"{args.out.stem}-report.html")
    targets = {"precision": args.precision, "recall": args.recall}
    _open(args.out).write_report(page, overwrite=args.overwrite, **targets)
    _say(f"Report: {page}")


def _ask(args: argparse.Namespace) -> None:
    if args.rows and (args.rows[1:] or args.to[1:] or args.overlap or args.purposes):
        raise ValueError(f"--{args.rows[0]} writes one sheet, and takes no other choice of rows.")
    if len(args.by) not in (0, len(args.to)) or len({p.resolve() for p in args.to}) < len(args.to):
        raise ValueError("Give each person one --to of their own, and one --by or none at all.")
    if not 0 <= args.overlap <= 1:
        raise ValueError(f"--overlap must be a share from 0 to 1, such as 0.2, not {args.overlap}.")
    campaign = _open(args.file, needs_rows=True)
    for path in args.to:
        # Before any row is pending.
        campaign._check_sheet(path.resolve(), args.overwrite)
    for place, path in enumerate(args.to):
        by = args.by[place] if args.by else None
        options = {"by": by, "suggest": not args.no_suggestions, "overwrite": args.overwrite}
        if args.rows:
            status, kind = campaign._progress(), args.rows[0]
            lists = {"pending": status.pending, "conflicts": status.conflicts}
            ids = lists[kind] if kind in lists else campaign.labels().index.tolist()
            if not (ids := [id_ for id_ in ids if id_ not in {*status.deleted}][: args.n]):
                raise ValueError(f"{args.file} has no {kind}{' rows' * (kind != 'conflicts')}.")
            count = campaign.export_file(path, ids, for_correction=kind != "pending", **options)
        else:
            # The first of several sheets has nothing to overlap with.
            overlap = args.overlap if place or not args.to[1:] else 0
            count = _ask_new(campaign, path, args.n, overlap, _purpose(args), options)
        _say(f"Wrote {_many(count, 'row')} to {path}.")
    sheet = "SHEET" if args.to[1:] else shlex.quote(str(path))
    if _purpose(args) == AUDIT:
        _say("Go from the top down, without sorting or leaving gaps. You may stop at any row.")
    if hint := HOW_TO_FILL.get(campaign.task):
        _say(hint)
    _say(f"Fill in the label column, and run: querykit answer {_name(campaign)} {sheet}")


def _ask_new(
    campaign: Any, path: Path, n: int | None, overlap: float, purpose: str, options: dict[str, Any]
) -> Any:
    before, n = set(campaign._progress().pending), n or DEFAULT_ROWS.get(purpose, 50)
    if not len(ids := campaign.ask(n, purpose=purpose, overlap=overlap, by=options["by"])):
        if purpose == REVIEW:
            raise ValueError("Every label that the model trains on was reviewed, or is pending.")
        raise ValueError(
            "No row is open: each is labelled, pending or skipped. See querykit status."
        )
    try:
        return campaign.export_file(path, ids, **options)
    except BaseException:
        campaign.release([id_ for id_ in ids.tolist() if id_ not in before])
        raise


def _answer(args: argparse.Namespace) -> None:
    campaign = _open(args.file)
    before = campaign._labels(), set(campaign._log.reviewed)
    for path in args.sheets:
        sheet, had_classes = existing("SHEET", path), bool(campaign._progress().counts)
        count = campaign.import_file(
            sheet, args.by, encoding=args.encoding, decimal=args.decimal, refit=False
        )
        _say(
            f"Stored {_many(count, 'answer')} from {path}{', which has nothing new' * (not count)}."
        )
        if not had_classes:
            _say_new_classes(campaign)
    _say_reviewed(campaign, *before)
    _say_next(campaign)


def _say_new_classes(campaign: Any) -> None:
    """List the classes that a first sheet has brought, since a slip of the hand makes one too."""
    if not (counts := Counter({str(k): n for k, n in campaign._progress().counts.items()})):
        return
    listed = ", ".join(f"{name!r} ({count:,})" for name, count in counts.items())
    _say(f"Its labels are now the classes: {listed}.")
    names = [name for name, _ in counts.most_common() if not any(map(str.isdigit, name))]
    for at, name in enumerate(names):
        for usual in difflib.get_close_matches(name, names[:at], 1, _MISSPELT):
            merge = f"querykit classes {_name(campaign)} --merge {shlex.join([name, usual])}"
            _say(f"If {name!r} is {usual!r} misspelt, run: {merge}")


def _predict(args: argparse.Namespace) -> None:
    campaign = _open(args.file, needs_rows=True)
    options = {key: getattr(args, key) for key in ["data", "overwrite", *_OF_FORMAT]}
    results = campaign.export_predictions(args.to, **options)
    counts = Counter(results["label_source"])
    written = _many(len(results), "photo" if args.to.is_dir() else "row")
    _say(
        f"Wrote {written} to {args.to}: {counts['person']:,} labelled by people and "
        f"{counts['model']:,} by the model."
    )
    status = campaign._progress() if args.data else campaign.status()
    if counts["model"] and not args.data:
        _say(*status._findings(), *status.notes)
    if conflicts := status.conflicts:
        logger.warning("People still disagree on %d rows. See querykit status.", len(conflicts))


def _sync(args: argparse.Namespace) -> None:
    from querykit.campaign import sync_label_studio

    campaign, last = _open(args.file, needs_rows=True), None
    while True:
        try:
            done = sync_label_studio(campaign, args.label_studio, args.n, purpose=_purpose(args))
            if done.n_fetched or done.n_sent or last != done.url:
                fetched, sent = _many(done.n_fetched, "answer"), _many(done.n_sent, "task")
                _say(f"Fetched {fetched} and sent {sent}. {done.n_open:,} open at {done.url}")
            last = done.url
        except ConnectionError as error:
            # A server that has never answered is more likely misnamed than restarting.
            if last is None:
                raise
            if last != str(error):
                logger.warning("%s Still trying.", last := str(error))
        if not args.watch:
            return
        time.sleep(_WATCH_SECONDS)


def _classes(args: argparse.Namespace) -> None:
    campaign = _open(args.file)
    refuse_numbers(campaign.task)
    # A campaign that was started from Python may have numbers as classes.
    kind = int if any(type(each) is int for each in campaign._progress().counts) else str
    campaign.add_classes(list(map(kind, args.add)))
    for old, new in args.rename:
        campaign.rename_class(old, kind(new), refit=False)
    for old, into in args.merge:
        campaign.merge_classes(old, kind(into), refit=False)
    _say(*(f"{label}: {count:,}" for label, count in campaign._progress().counts.items()))


def _ids(campaign: Any, cells: list[str]) -> list[Any]:
    """Return the ids that are written exactly so, since 0142 may be another number than 142."""
    known = {str(id_): id_ for id_ in campaign._log.pool.ids.tolist()}
    for cell in (cell for cell in cells if cell not in known):
        near = difflib.get_close_matches(cell, list(known)[:10_000], 1)
        hint = f"Did you mean {near[0]!r}?" if near else "The ids are in the id column of a sheet."
        raise ValueError(f"No row has the id {cell!r}. {hint}")
    return [known[cell] for cell in cells]


def _withdraw(args: argparse.Namespace) -> None:
    campaign = _open(args.file)
    pool, source = campaign._log.pool, campaign._progress().source
    for id_ in _ids(campaign, args.ids):
        is_there = (row := pool.find(id_)) < len(pool) and source
        shown = campaign._shown([row], None) if is_there else []
        start = " ".join(" ".join(text_of(cell) for _, (cell,) in shown).split())[:60]
        done = "Withdrew the label" if campaign.withdraw(id_, args.by, refit=False) else "No label"
        _say(f"{done} of {id_}" + (f": {start}" if start else "."))


def _release(args: argparse.Namespace) -> None:
    status = (campaign := _open(args.file))._progress()
    campaign.release(_ids(campaign, args.ids) or (status.skipped if args.skipped else None))
    _say_next(campaign)


def _sample(args: argparse.Namespace) -> None:
    if (path := Path("tickets.csv" if args.kind == "tickets" else "photos")).exists():
        raise FileExistsError(f"{path} exists, and was left as it is. Run this in another folder.")
    if args.kind == "tickets":
        with resources.as_file(resources.files("querykit.datasets") / "tickets.csv") as sample:
            shutil.copyfile(sample, path)
    else:
        with needs_extra("cli", "The sample of photos"):
            from querykit.datasets._sample_photos import write_photos
        write_photos(path)
    _say(f"Wrote {path}.")
