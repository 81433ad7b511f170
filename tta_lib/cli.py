"""The `tta` command. Imports wait until a command needs them, so that `--help` is instant."""

import argparse
import io
import json
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import tta_lib
from tta_lib.errors import InputError, TTAError

Arguments = argparse.Namespace


def _pairs(items: Sequence[str] | None, flag: str) -> dict[str, str]:
    for item in items or ():
        if "=" not in item:
            raise InputError(f"{flag} takes key=value, not {item!r}.")
    return dict(item.split("=", 1) for item in items or ())


def _run_plan(plan: Any, args: Arguments) -> None:
    from tta_lib.experiments.commands import run_plan

    run_plan(plan, args.only, args.jobs, args.dry_run, None if args.slurm is None else _pairs(args.slurm, "--slurm"))


def _reproduce(args: Arguments) -> None:
    from tta_lib.experiments.plans.profiles import PROFILES
    from tta_lib.experiments.plans.studies import plan_profile
    from tta_lib.experiments.plans.study_file import read_study

    file = None if args.profile in PROFILES else Path(args.profile).expanduser()
    if file and not file.is_file():
        raise InputError(f"{file} is no study file, and none of the profiles {', '.join(PROFILES)}.")
    profile = read_study(file) if file else PROFILES[args.profile]
    plan = plan_profile(profile, Path(args.out or f"results/{profile.name}").absolute(), args.data_dir)
    plan.file = file
    _run_plan(plan, args)


def _sweep(args: Arguments) -> None:
    from tta_lib.experiments.plans.grid_file import plan_grid

    _run_plan(
        plan_grid(Path(args.grid), Path(args.out or f"results/{Path(args.grid).stem}").absolute(), args.data_dir), args
    )


def _run_settings(args: Arguments, *names: str) -> dict[str, Any]:
    named = {
        name: getattr(args, name) for name in (*names, "dev", "out", "data_dir", "columns", "encoding", "no_answer")
    }
    return {**named, **_pairs(args.set, "--set")}


def _adapt(args: Arguments) -> None:
    from tta_lib.experiments.commands import run_one
    from tta_lib.experiments.runs.adaptation import Adaptation

    summary = run_one(Adaptation.parse(_run_settings(args, "method", "sources", "stream")))
    shown = {
        key: summary[key] for key in ("method", "f1", "exact_match", "best_source_f1", "stream_length", "dev_size")
    }
    print(json.dumps({**shown, "returned_source": args.sources[summary["returned_source"]], "out": args.out}))


def _train(args: Arguments) -> None:
    from tta_lib.experiments.commands import run_one
    from tta_lib.experiments.runs.training import SourceTraining

    summary = run_one(SourceTraining.parse(_run_settings(args, "backbone", "train")))
    shown = {key: summary[key] for key in ("examples", "f1", "exact_match") if key in summary}
    print(json.dumps({**shown, "model": os.path.join(args.out, "model")}))


def _report(args: Arguments) -> None:
    from matplotlib import style

    from tta_lib.report.build import Report
    from tta_lib.report.results import Results

    filters = {key: f"[{value}]" if "," in value else value for key, value in _pairs(args.where, "--where").items()}
    view = Results.load(args.results, *args.more).where(**filters)
    figures = _given(args, "width", "height", "title", "caption") | (
        {"palette": _pairs(args.colour, "--colour")} if args.colour else {}
    )
    tables = _given(args, "baseline", "rows", "columns", "transpose", "spread")
    if not args.out and (figures or tables or args.label or args.order or args.style or args.only):
        raise InputError("These options would overwrite the folder's own report. Name another folder with --out.")
    with style.context(args.style or {}):
        report = Report(view, args.out, labels=_pairs(args.label, "--label"), order=args.order or ())
        print(report.write_all(args.only, args.formats or ("png", "pdf"), figures, tables))


def _given(args: Arguments, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _examples(args: Arguments, file: str) -> list[Any]:
    from tta_lib.data.catalogue import file_and_part, is_named, load_data
    from tta_lib.data.load import load_examples

    if is_named(file) or file_and_part(file)[1]:
        return load_data(file, args.data_dir, **_reading(args))
    return load_examples(file, **_reading(args))


def _reading(args: Arguments) -> dict[str, Any]:
    return {"columns": _pairs(args.columns, "--column"), "encoding": args.encoding, "no_answer": args.no_answer}


def _predict(args: Arguments) -> None:
    examples = _examples(args, args.file)[: args.limit]

    from tqdm import tqdm

    from tta_lib.models.reader import Reader
    from tta_lib.models.settings import ModelSettings

    reader = Reader.load(args.model, new_head=False, **ModelSettings.parse(_pairs(args.set, "--set")).model_dump())
    reader.warn_of_misfit(examples, args.file)
    spans = reader.answer(tqdm(examples, unit="question", delay=2, leave=False))
    print(json.dumps({example.id: span.text for example, span in zip(examples, spans, strict=True)}))


def _score(args: Arguments) -> None:
    from tta_lib.data.metrics import labelled, score

    examples = _examples(args, args.file)[: args.limit]
    try:
        predictions = json.loads(Path(args.predictions).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Could not read the predictions in {args.predictions}: {error}") from error
    if not isinstance(predictions, dict) or not all(isinstance(text, str | None) for text in predictions.values()):
        raise InputError(f'{args.predictions} must hold one object of the form {{"id": "answer text", ...}}.')
    scored = labelled(examples)
    if len(scored) < len(examples):
        print(f"{len(examples) - len(scored)} questions have no gold answer and are not scored.", file=sys.stderr)
    if missing := sum(predictions.get(example.id) is None for example in scored):
        print(f"{missing} of {len(scored)} questions have no prediction and score 0.", file=sys.stderr)
    print(json.dumps(score(examples, predictions)))


def _check(args: Arguments) -> None:
    from tta_lib.data.catalogue import file_and_part, files_of, is_named, load_data
    from tta_lib.data.downloads import fetch
    from tta_lib.data.load import check_examples

    named, (path, part) = is_named(args.file), file_and_part(args.file)
    for file in (
        [fetch(name, args.data_dir) for name in files_of(args.file)] if named else [path if part else args.file]
    ):
        account = check_examples(file, **_reading(args))[1]
        print(account.listing() if args.all else account)
    if named:
        print(f"{args.file} has {len(load_data(args.file, args.data_dir)):,} questions.")


def _open(args: Arguments, verdicts: int | None) -> Any:
    from tta_lib.online.methods.table import find_method
    from tta_lib.online.session import Session

    method = find_method(args.method) if args.method else None
    return Session.open(args.run, args.sources, method, read_only=True, verdicts=verdicts)


def _export(args: Arguments) -> None:
    from tta_lib.online.review import verification_report

    labelled = _examples(args, args.dev) if args.dev else None
    with _open(args, args.verdicts) as session:
        summary = session.summary(labelled) if labelled else None
        print(session.export(args.out, summary))
        if waiting := len(session.verdicts) - session.learned:
            call = "Session.fine_tune" if session.settings.offline else "Session.flush"
            print(f"The model has not learned from the last {waiting} verdicts; see {call}.", file=sys.stderr)
        if summary:
            print(summary)
        if session.verification:
            print(verification_report(session))


def _learn(args: Arguments) -> None:
    from tta_lib.online.methods.table import find_method
    from tta_lib.online.session import Session

    method, settings = find_method(args.method) if args.method else None, _pairs(args.set, "--set")
    if method is None and not Path(args.run, "config.json").exists():
        method = find_method("challenger")
    with Session.open(args.run, args.sources, method, **cast(Any, settings)) as session:
        new = session.learn_from(args.log, words=_pairs(args.word, "--word"), **_reading(args))
        session.flush()
        print(f"{new} new verdicts. {args.run} has {len(session.verdicts)} judged questions.")


def _rewind(args: Arguments) -> None:
    with _open(args, 0) as session, session.rewind(args.verdicts, args.out, **_pairs(args.set, "--set")) as rewound:
        print(f"{rewound.folder} holds the session after {len(rewound.verdicts)} verdicts.")


def _notebooks(args: Arguments) -> None:
    _copy_out("notebooks", "*.ipynb", Path(args.out))


def _profiles(args: Arguments) -> None:
    _copy_out("profiles", "*.yaml", Path(args.out))


def _copy_out(folder: str, pattern: str, out: Path) -> None:
    import shutil

    from tta_lib.disk import shipped

    out.mkdir(parents=True, exist_ok=True)
    for file in sorted(shipped(folder, folder).glob(pattern)):
        copy = out / file.name
        print(f"{copy} exists and was kept" if copy.exists() else shutil.copyfile(file, copy))


def _at_least(lowest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be at least {lowest}")
        return int(text)

    return whole_number


_OPTIONS: dict[str, dict[str, Any]] = {
    "--data-dir": {
        "default": "",
        "metavar": "DIR",
        "help": "take the named data sets from here instead of downloading",
    },
    "--column": {
        "dest": "columns",
        "action": "append",
        "metavar": "FIELD=NAME",
        "help": "map a column, such as context=Body",
    },
    "--encoding": {"help": "the file's encoding, if it is guessed wrongly"},
    "--no-answer": {"metavar": "TEXT", "help": 'the answer text that stands for "no answer"'},
    "--set": {"action": "extend", "nargs": "+", "metavar": "KEY=VALUE", "help": "any setting of docs/settings.md"},
    "--limit": {"type": _at_least(1), "metavar": "N", "help": "only the first N questions"},
    "--only": {
        "action": "extend",
        "nargs": "+",
        "default": [],
        "metavar": "NAME",
        "help": "studies, backbones, targets, methods or figures",
    },
    "--jobs": {"type": _at_least(1), "metavar": "N", "help": "runs at a time"},
    "--dry-run": {"action": "store_true", "help": "list the runs with estimated time, memory and disk"},
    "--slurm": {
        "nargs": "*",
        "metavar": "KEY=VALUE",
        "help": "submit to Slurm, with submitit's options such as gpus_per_node=1",
    },
    "--verdicts": {"type": _at_least(0), "metavar": "N", "help": "the state after the Nth verdict"},
}
_SWEEP = ("--data-dir", "--only", "--jobs", "--dry-run", "--slurm")
_READ = ("--column", "--encoding", "--no-answer", "--data-dir")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tta", description=tta_lib.__doc__)
    parser.add_argument("--version", action="version", version=tta_lib.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[Arguments], None], purpose: str, *arguments: str) -> Callable[..., Any]:
        sub = commands.add_parser(run.__name__.lstrip("_"), help=purpose, description=purpose)
        sub.set_defaults(command=run)
        for name in arguments:
            sub.add_argument(name, **_OPTIONS.get(name, {"metavar": name.upper()}))
        return sub.add_argument

    add = command(_reproduce, "run a profile's experiments and draw their figures and tables", *_SWEEP)
    add("--profile", default="demo", metavar="NAME|FILE", help="demo (the default), small, paper, or your study file")
    add("--out", metavar="DIR", help="default: results/PROFILE")
    add = command(_sweep, "run your own grid of experiments from a YAML file", "grid", *_SWEEP)
    add("--out", metavar="DIR", help="default: results/ and the grid's name")
    add = command(_adapt, "adapt sources to labelled questions with a simulated user", "--set", *_READ)
    add("--method", required=True, help="such as challenger, co-ucb, ucb, or file.py:NAME")
    add(
        "--source",
        dest="sources",
        action="append",
        required=True,
        metavar="MODEL",
        help="a hub name or folder; repeat it",
    )
    for name, purpose in (("--stream", "the questions to adapt on"), ("--dev", "the questions to score on")):
        add(name, required=True, metavar="FILE", help=purpose)
    add("--out", required=True, metavar="DIR", help="the run folder")
    add = command(_train, "fine-tune an encoder into a source", "backbone", "train", "--set", *_READ)
    add("--dev", metavar="FILE", help="questions to score the result on")
    add("--out", required=True, metavar="DIR", help="the run folder; the model goes to DIR/model")
    add = command(_report, "draw figures, tables and an HTML report from saved numbers", "results")
    add("more", nargs="*", default=[], metavar="MORE", help="further results folders")
    add("--out", metavar="DIR", help="default: the results folder, if no other option but --format is given")
    for flag, metavar, purpose in (
        ("--only", "NAME", "figures and tables, such as fig04_comparison"),
        ("--where", "COLUMN=A,B", "only these runs, such as backbone=tiny target=squad,nq"),
        ("--label", "NAME=TEXT", "your own word for a method, target, backbone or axis"),
        ("--order", "NAME", "methods, targets or backbones that come first"),
        ("--colour", "METHOD=COLOUR", "such as challenger=crimson"),
        ("--rows", "NAME", "the rows of tables to keep"),
        ("--columns", "NAME", "the columns of tables to keep"),
    ):
        add(flag, action="extend", nargs="+", default=[] if flag == "--only" else None, metavar=metavar, help=purpose)
    add("--format", dest="formats", action="extend", nargs="+", choices=("png", "pdf", "svg"), help="default: png pdf")
    add("--width", type=float, metavar="INCHES", help="of figures, such as 3.3 for one column; default: 6.9")
    add("--height", type=float, metavar="INCHES", help="default: what the panels need")
    add("--style", metavar="FILE", help="a matplotlib style, by name or file, for fonts and sizes")
    add("--baseline", metavar="METHOD", help="in tables, mark what differs significantly from it")
    add("--transpose", action="store_true", default=None, help="swap the rows and columns of tables")
    for part, where in (("title", "figures"), ("caption", "figures"), ("spread", "tables")):
        add(f"--no-{part}", dest=part, action="store_false", default=None, help=f"leave it out of {where}")
    command(_predict, "print a model's answers as JSON", "model", "file", "--limit", "--set", *_READ)
    command(_score, "print exact match and F1", "file", "predictions", "--limit", *_READ)
    add = command(_check, "show what was read, repaired and skipped", "file", *_READ)
    add("--all", action="store_true", help="list every case, not a few of each kind")
    export = command(_export, "write a session's model as a Hugging Face folder", "run", "out", "--verdicts", *_READ)
    export("--dev", metavar="FILE", help="labelled questions, to say whether adaptation beat the best source")
    rewind = command(
        _rewind, "copy a session up to an earlier verdict into a new folder", "run", "out", "--verdicts", "--set"
    )
    for add in (export, rewind):
        add("--source", dest="sources", action="append", metavar="MODEL", help="the sources, if they have moved")
        add("--method", metavar="FILE.py:NAME", help="the method, if it is your own")
    add = command(
        _learn, "learn from a log of feedback that another system collected", "run", "log", "--set", *_READ[:3]
    )
    add("--source", dest="sources", action="append", metavar="MODEL", help="for a new session; repeat it")
    add("--method", help="for a new session; default: challenger")
    add("--word", action="append", metavar="WORD=MEANING", help="such as 5=right, 3=partly or 1=wrong; repeat it")
    command(_notebooks, "copy the notebooks into a folder", "out")
    command(_profiles, "copy the built-in study files into a folder", "out")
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
