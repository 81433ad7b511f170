"""Commands that run experiments, and those that hand out the files to start from."""

import json
import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from tta_lib.cli import arguments
from tta_lib.cli.arguments import DATA_DIR, READING, SET, Arguments, argument, command, pairs, repeated, several, switch
from tta_lib.disk import shipped
from tta_lib.errors import InputError

PLANNING = (
    several("--only", "NAME", "studies, backbones, targets, methods or figures", default=[]),
    argument("--jobs", "N", "runs at a time", type=arguments.at_least(1)),
    switch("--skip-stored", "count a run as finished if the tables in --out hold it, even without its folder"),
    switch("--dry-run", "only check the file, and estimate time, memory, disk and downloads"),
    switch("--list", "a dry run that also lists each run"),
    argument("--slurm", "KEY=VALUE", "submit to Slurm, with submitit's options such as gpus_per_node=1", nargs="*"),
    DATA_DIR,
)


@command(
    argument("--profile", "NAME|FILE", "one of `tta profiles`, or your study file; default: demo", default="demo"),
    argument("--out", "DIR", "default: results/PROFILE"),
    *PLANNING,
)
def reproduce(args: Arguments) -> None:
    """run a profile's experiments and draw their figures and tables"""
    from tta_lib.experiments.plans.profiles import PROFILES

    file = PROFILES.get(args.profile) or Path(args.profile).expanduser()
    if not file.is_file():
        raise InputError(f"{file} is no study file, and none of the profiles {', '.join(PROFILES)}.")
    _run_file(file, args)


@command(
    argument("grid", "GRID", "the YAML file"),
    argument("--out", "DIR", "default: results/ and the grid's name"),
    *PLANNING,
)
def sweep(args: Arguments) -> None:
    """run your own grid of experiments from a YAML file"""
    _run_file(Path(args.grid).expanduser(), args)


def _run_file(file: Path, args: Arguments) -> None:
    from tta_lib.experiments.commands import checked_runs, run_plan
    from tta_lib.experiments.plans.dry_run import dry_run
    from tta_lib.experiments.plans.profiles import plan_file

    out = Path(args.out or f"results/{file.stem}").expanduser().absolute()
    make_plan = partial(plan_file, file, out, args.data_dir)
    if args.dry_run or args.list:
        print(dry_run(checked_runs(make_plan(), args.only, args.skip_stored), args.jobs or 1, args.list))
    else:
        slurm = None if args.slurm is None else pairs(args.slurm, "--slurm")
        run_plan(make_plan, args.only, args.skip_stored, args.jobs, slurm)


@command(
    argument("--method", "METHOD", "such as challenger, co-ucb, ucb, or file.py:NAME", required=True),
    repeated("--source", "MODEL", "a hub name or folder; repeat it", dest="sources", required=True),
    argument("--stream", "FILE", "the questions to adapt on", required=True),
    argument("--dev", "FILE", "the questions to score on", required=True),
    argument("--out", "DIR", "the run folder", required=True),
    SET,
    *READING,
    DATA_DIR,
)
def adapt(args: Arguments) -> None:
    """adapt sources to labelled questions with a simulated user"""
    from tta_lib.experiments.commands import run_one
    from tta_lib.experiments.runs.adaptation import Adaptation

    summary = run_one(Adaptation.parse(_run_settings(args, "method", "sources", "stream")))
    keys = ("method", "f1", "exact_match", "best_source_f1", "stream_length", "dev_size")
    shown = {key: summary[key] for key in keys}
    print(json.dumps({**shown, "returned_source": args.sources[summary["returned_source"]], "out": args.out}))


@command(
    argument("backbone", "BACKBONE", "an encoder's hub name or folder"),
    argument("train", "TRAIN", "the labelled questions to train on"),
    argument("--dev", "FILE", "questions to score the result on"),
    argument("--out", "DIR", "the run folder; the model goes to DIR/model", required=True),
    SET,
    *READING,
    DATA_DIR,
)
def train(args: Arguments) -> None:
    """fine-tune an encoder into a source"""
    from tta_lib.experiments.commands import run_one
    from tta_lib.experiments.runs.training import SourceTraining

    summary = run_one(SourceTraining.parse(_run_settings(args, "backbone", "train")))
    shown = {key: summary[key] for key in ("examples", "f1", "exact_match") if key in summary}
    print(json.dumps({**shown, "model": os.path.join(args.out, "model")}))


def _run_settings(args: Arguments, *own: str) -> dict[str, Any]:
    names = (*own, "dev", "out", "data_dir", "columns", "encoding", "no_answer")
    return {name: getattr(args, name) for name in names} | pairs(args.set, "--set")


@command(argument("out", "OUT", "the folder"))
def notebooks(args: Arguments) -> None:
    """copy the notebooks into a folder"""
    _copy_out("notebooks", "*.ipynb", Path(args.out))


@command(argument("out", "OUT", "the folder"))
def profiles(args: Arguments) -> None:
    """copy the built-in study files into a folder"""
    _copy_out("profiles", "*.yaml", Path(args.out))


def _copy_out(folder: str, pattern: str, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for file in sorted(shipped(folder, folder).glob(pattern)):
        copy = out / file.name
        print(f"{copy} exists and was kept" if os.path.lexists(copy) else shutil.copyfile(file, copy))
