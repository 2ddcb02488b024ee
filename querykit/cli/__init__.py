"""The ``querykit`` command."""

import argparse
import logging
import os
import re
import sys
from collections.abc import Sequence

from querykit import __version__
from querykit._inputs.errors import logger
from querykit.campaign._classes import HOW_TO_ADD, HOW_TO_KEEP
from querykit.cli import _labeling, _studies
from querykit.datasets._cells import printable

_REFUSED, _INTERRUPTED = 2, 130
_KEYWORDS = "by|classes|features|label|out|positive|sheet|task|text|"
_KEYWORDS += "categorical|decimal|drop|encoding|missing|separator|skip_lines"
_PHRASES = {
    HOW_TO_ADD: "To add a class, run: querykit classes FILE --add NAME",
    HOW_TO_KEEP: 'To keep the labels of a table, run "querykit predict FILE --to kept.csv", and '
    'start it with "querykit init kept.csv --task TASK --label label --drop label_source '
    '--drop confidence".',
    "say overwrite=True": "add --overwrite",
    "say check_rows=False": "run: querykit init FILE --keep-labels",
    "set quoted to false": "add --no-quotes",
    "in categorical, text or drop": "in --categorical, --text or --drop",
    "in categorical or drop": "in --categorical or --drop",
    "write the labelled rows to a sheet": "run: querykit ask FILE --labelled --to SHEET",
    "Import it first": "Store it with querykit answer first",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    parser = _parser()
    if not (sys.argv[1:] if argv is None else argv):
        parser.print_help(sys.stderr)
    args = parser.parse_args(argv)
    if args.command == "report" and (args.out.is_file() or args.out.suffix == ".querykit"):
        args.run = _labeling.report
    is_labeling = args.run.__module__ == _labeling.__name__
    handler = _Warnings()
    if is_labeling:
        logger.addHandler(handler)
        # Their notes on loading a model are for people who train it.
        for name in ("TRANSFORMERS_VERBOSITY", "HF_HUB_VERBOSITY"):
            os.environ.setdefault(name, "error")
    try:
        return int(args.run(args) or 0)
    except (ImportError, ValueError, OSError) as error:
        print(f"querykit: {_for_terminal(str(error)) if is_labeling else error}", file=sys.stderr)
        return 1 if isinstance(error, ImportError) else _REFUSED
    except KeyboardInterrupt:
        resume = " The same command finishes the rest." * (args.command in ("bench", "init"))
        print(f"querykit: interrupted.{resume}", file=sys.stderr)
        return _INTERRUPTED
    finally:
        logger.removeHandler(handler)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="querykit", description="Find the samples worth labelling."
    )
    parser.add_argument("--version", action="version", version=f"querykit {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _labeling.add_commands(commands)
    _studies.add_commands(commands)
    return parser


class _Warnings(logging.Handler):
    """Prints each warning once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._printed:
            self._printed.add(message)
            print(f"querykit: {_for_terminal(message)}", file=sys.stderr)


def _for_terminal(message: str) -> str:
    """Put the library's advice in terms of flags, and its text on one line for each problem."""
    for phrase, instead in _PHRASES.items():
        message = message.replace(phrase, instead)
    message = re.sub(
        rf"""(?<![\w'"])({_KEYWORDS})=(?:\[(.*?)\]|("[^"]*"|\d+))""",
        lambda found: f"--{found[1].replace('_', '-')} {found[2] or found[3]}",
        message,
    )
    message = re.sub(
        r"\b([Ss])et --", lambda found: "Use --" if found[1] == "S" else "use --", message
    )
    message = message.replace(f"{os.getcwd()}{os.sep}", "") if len(os.getcwd()) > 3 else message
    return printable(message.replace("\n", " ", 1), keep="\n")
