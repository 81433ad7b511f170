"""From run folders to the tidy CSV files that reports are drawn from. They hold numbers, never a passage."""

import logging
import os
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from tta_lib.disk import read_json, write_json
from tta_lib.errors import InputError
from tta_lib.experiments.plans.plan import Plan, Run
from tta_lib.report.reading.csv_files import TABLES, read_table, write_table
from tta_lib.report.reading.run_folders import Rows, adaptation_rows
from tta_lib.seeding import digest

log = logging.getLogger("tta_lib")


def collect(plan: Plan) -> bool:
    """Rewrite the tables, and say whether any changed.

    A run without a folder keeps the rows that it has, or else is listed as missing.
    """
    facts, changed = plan.out / "results.json", False
    if facts.exists() and (owner := read_json(facts).get("name")) != plan.name:
        raise InputError(f"{plan.out} holds the results of {owner!r}, not {plan.name!r}. Choose another --out.")
    stored = {table: read_table(plan.out, table) for table in TABLES}
    known = set(stored["runs"].query("status == 'finished'")["run"]) if len(stored["runs"]) else set()
    known |= {name for table in ("sources", "robustness") for name in stored[table].get("run", ())}
    _keep_dropped(plan, known - set(plan.runs))
    fresh: dict[str, list[dict[str, Any]]] = defaultdict(list)
    kept = set()
    for run in plan.runs.values():
        path = run.settings.folder / "summary.json"
        if not path.exists() and run.name in known:
            kept.add(run.name)
            continue
        summary = read_json(path) if path.exists() else {}
        for table, row in _ROWS[type(run.settings).__name__](run, summary):
            fresh[table].append({"run": run.name, **row})
    _warn_of_other_sources(plan, stored["sources"], fresh["sources"], kept)
    order = {name: place for place, name in enumerate(plan.runs)}
    for table in TABLES:
        old = stored[table][stored[table]["run"].isin(kept)] if len(stored[table]) else pd.DataFrame()
        parts = [part for part in (pd.DataFrame(fresh[table]), old) if len(part)]
        if parts:
            rows = pd.concat(parts).sort_values("run", key=lambda names: names.map(order), kind="stable")
            changed |= write_table(plan.out, table, rows)
        elif len(stored[table]):
            changed |= write_table(plan.out, table, stored[table].iloc[:0])
    before = facts.read_bytes() if facts.exists() else b""
    write_json(facts, {"name": plan.name, "caveat": plan.caveat, **plan.facts, **_origin(plan)})
    return changed or before != facts.read_bytes()


def _origin(plan: Plan) -> dict[str, str]:
    """Tells two files of one name apart, without storing a path."""
    return (
        {"file": digest(Path(os.path.relpath(plan.file.resolve(), plan.out.resolve())).parts)[:10]} if plan.file else {}
    )


def _keep_dropped(plan: Plan, dropped: set[str]) -> None:
    """Finished runs leave the tables only when their own file no longer plans them, and a copy of the tables stays."""
    if not dropped:
        return
    stored = read_json(plan.out / "results.json")
    # The first release did not record the file. A plan that shares no run with its folder is taken for another.
    unrelated = not set(read_table(plan.out, "runs").get("run", ())) & set(plan.runs)
    if stored["file"] != _origin(plan).get("file") if "file" in stored else plan.file and unrelated:
        raise InputError(
            f"{plan.out} holds {len(dropped)} finished runs that this plan lacks, and may be another file's results. "
            "Choose another --out."
        )
    copy = plan.out / "runs" / f"earlier-tables-{digest(sorted(dropped))[:10]}"
    copy.mkdir(parents=True, exist_ok=True)
    for path in (*plan.out.glob("*.csv"), *plan.out.glob("*.csv.gz"), plan.out / "results.json"):
        shutil.copy(path, copy)
    log.warning("%d finished runs are no longer planned. The tables with them are kept in %s.", len(dropped), copy)


def _warn_of_other_sources(plan: Plan, stored: pd.DataFrame, fresh: list[dict[str, Any]], kept: set[str]) -> None:
    """Another processor trains other weights by the same recipe, and a source's score shows it."""
    before = dict(zip(stored.get("run", ()), stored.get("f1", ()), strict=True))
    other = {row["run"] for row in fresh if abs(before.get(row["run"], row["f1"]) - row["f1"]) > 1e-3}
    if stale := [name for name in kept if other & {source.name for source in plan.runs[name].needs}]:
        log.warning(
            "The sources trained here differ from those behind %d of the runs stored in %s. Run those again before you "
            "compare them with new runs.", len(stale), plan.out,
        )  # fmt: skip


def _source_rows(run: Run, summary: dict[str, Any]) -> Rows:
    if summary:
        facts = {key: summary.get(key) for key in ("examples", "f1", "exact_match", "seconds")}
        yield "sources", {"backbone": run.labels["backbone"], "domain": run.labels["target"], **facts}


def _adaptation_rows(run: Run, summary: dict[str, Any]) -> Rows:
    return adaptation_rows(run.labels, run.settings.model_dump(), summary)


def _robustness_rows(run: Run, summary: dict[str, Any]) -> Rows:
    settings = run.settings.model_dump()
    for scores in summary.get("scores", ()):
        if each := scores.pop("each", None):
            yield "robustness_examples", {"eval_set": scores["eval_set"], "each": each}
        for intervention, variant in run.labels["variants"].items():
            yield (
                "robustness",
                {
                    "task": settings["task"],
                    "intervention": intervention,
                    "variant": variant,
                    "train_set": run.labels["target"],
                    "train_size": summary["examples"],
                    "seed": settings["seed"],
                    **scores,
                    "backbone": run.labels["model"],
                    "learning_rate": summary["learning_rate"],
                },
            )


_ROWS = {"SourceTraining": _source_rows, "Adaptation": _adaptation_rows, "RobustnessRun": _robustness_rows}
