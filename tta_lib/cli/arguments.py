"""How a command is declared, and the arguments that several commands share."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

from tta_lib.errors import InputError

Arguments = argparse.Namespace
Argument = tuple[str, dict[str, Any]]
Command = Callable[[Arguments], None]
COMMANDS: dict[Command, tuple[Argument, ...]] = {}


def command(*arguments: Argument) -> Callable[[Command], Command]:
    """Make a function the command of its name. Its docstring is the help."""

    def declare(function: Command) -> Command:
        COMMANDS[function] = arguments
        return function

    return declare


def argument(name: str, metavar: str, help: str, **more: Any) -> Argument:
    """A positional argument, or a flag with one value. `more` goes to argparse."""
    return name, {"metavar": metavar, "help": help, **more}


def several(flag: str, metavar: str, help: str, **more: Any) -> Argument:
    """A flag that takes one or more values, as in `--only a b`, and can be repeated."""
    return argument(flag, metavar, help, action="extend", nargs="+", **more)


def repeated(flag: str, metavar: str, help: str, **more: Any) -> Argument:
    """A flag that is given once for each value, as in `--source a --source b`."""
    return argument(flag, metavar, help, action="append", **more)


def switch(flag: str, help: str, **more: Any) -> Argument:
    return flag, {"action": "store_true", "help": help, **more}


def at_least(lowest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be at least {lowest}")
        return int(text)

    return whole_number


SET = several("--set", "KEY=VALUE", "any other setting; a wrong name lists the valid ones")
DATA_DIR = argument("--data-dir", "DIR", "take the named data sets from here instead of downloading", default="")
READING = (
    repeated("--column", "FIELD=NAME", "map a column, such as context=Body", dest="columns"),
    argument("--encoding", "NAME", "the file's encoding, if it is guessed wrongly"),
    argument("--no-answer", "TEXT", 'the answer text that stands for "no answer"'),
)


def pairs(items: Sequence[str] | None, flag: str) -> dict[str, str]:
    for item in items or ():
        if "=" not in item:
            raise InputError(f"{flag} takes key=value, not {item!r}.")
    return dict(item.split("=", 1) for item in items or ())


def reading(args: Arguments) -> dict[str, Any]:
    """The flags of `READING`, as keywords of `load_examples`."""
    return {"columns": pairs(args.columns, "--column"), "encoding": args.encoding, "no_answer": args.no_answer}
