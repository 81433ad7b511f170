"""The `tta` command. Imports wait until a command needs them, so that `--help` is instant."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

import tta_lib
from tta_lib.cli import judging, questions, report, runs, sessions
from tta_lib.cli.arguments import COMMANDS
from tta_lib.errors import TTAError


def _parser() -> argparse.ArgumentParser:
    manual = "The manual is the docs folder of tta_lib's source. An installed package does not have it."
    parser = argparse.ArgumentParser(prog="tta", description=tta_lib.__doc__, epilog=manual)
    parser.add_argument("--version", action="version", version=tta_lib.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    order = [module.__name__ for module in (runs, report, judging, sessions, questions)]
    for function in sorted(COMMANDS, key=lambda each: order.index(each.__module__)):
        command = commands.add_parser(function.__name__, help=function.__doc__, description=function.__doc__)
        command.set_defaults(command=function)
        for name, options in COMMANDS[function]:
            command.add_argument(name, **options)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text, on a terminal that lacks its letters
    logging.basicConfig(format="%(message)s")
    log, said = logging.getLogger("tta_lib"), set[str]()

    def once(record: logging.LogRecord) -> bool:  # a plan reads one file for many runs
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    log.addFilter(once)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that kernels are stopped, as on Ctrl-C
    try:
        args.command(args)
    except BrokenPipeError:  # `tta check … | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (TTAError, OSError) as error:
        print(f"tta: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\ntta: Interrupted. The same command resumes.", file=sys.stderr)
        return 130
    finally:
        log.removeFilter(once)
        signal.signal(signal.SIGTERM, previous)
    return 0
