"""Commands that run experiments, and those that hand out the files to start from."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from tta_lib.cli.arguments import (
    DATA_DIR,
    READING,
    SET,
    Arguments,
    argument,
    at_least,
    command,
    pairs,
    repeated,
    several,
    switch,
)
from tta_lib.disk import shipped
from tta_lib.errors import InputError

PLANNING = (
    several("--only", "NAME", "studies, backbones, targets, methods or figures", default=[]),
    argument("--jobs", "N", "runs at a time", type=at_least(1)),
    switch("--dry-run", "list the runs with estimated time, memory and disk"),
    argument("--slurm", "KEY=VALUE", "submit to Slurm, with submitit's options such as gpus_per_node=1", nargs="*"),
    DATA_DIR,
)


@command(
    argument("--profile", "NAME|FILE", "demo (the default), small, paper, or your study file", default="demo"),
    argument("--out", "DIR", "default: results/PROFILE"),
    *PLANNING,
)
def reproduce(args: Arguments) -> None:
    """run a profile's experiments and draw their figures and tables"""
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


@command(
    argument("grid", "GRID", "the YAML file"),
    argument("--out", "DIR", "default: results/ and the grid's name"),
    *PLANNING,
)
def sweep(args: Arguments) -> None:
    """run your own grid of experiments from a YAML file"""
    from tta_lib.experiments.plans.grid_file import plan_grid

    out = Path(args.out or f"results/{Path(args.grid).stem}").absolute()
    _run_plan(plan_grid(Path(args.grid), out, args.data_dir), args)


def _run_plan(plan: Any, args: Arguments) -> None:
    from tta_lib.experiments.commands import run_plan

    run_plan(plan, args.only, args.jobs, args.dry_run, None if args.slurm is None else pairs(args.slurm, "--slurm"))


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
    shown = {
        key: summary[key] for key in ("method", "f1", "exact_match", "best_source_f1", "stream_length", "dev_size")
    }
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
        print(f"{copy} exists and was kept" if copy.exists() else shutil.copyfile(file, copy))
