"""Any folders of results as one set of tables, each with all of its columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tta_lib.disk import PathLike, read_json
from tta_lib.errors import InputError
from tta_lib.names import distinct_names, label
from tta_lib.report.reading.csv_files import TABLES, read_table
from tta_lib.report.reading.live_session import session_rows
from tta_lib.report.reading.run_folders import TRACED, single_runs, varied_settings

Tables = dict[str, pd.DataFrame]
# The text columns and the numeric ones that a table always has, even when it is empty.
_COLUMNS = {
    "runs": (
        "study backbone target method variant parameters protocol user drift status precision best_source "
        "source_by_mean source_by_bonus",
        "seed sources source_size noise_rate learning_rate stream_length planned_length passage_words dev_size f1 "
        "best_source_f1 oracle_selected decided credits regret cpu_seconds added_mib",
    ),
    "curves": ("", "verdicts effort f1"),
    "curve_questions": ("each", "verdicts"),
    "traces": ("", " ".join(TRACED)),
    "arms": ("source", "verdicts mean"),
    "choices": ("sources", "count"),
    "noise": ("true given", "count"),
    "transfer": ("source", "f1"),
    "robustness": ("task intervention variant train_set eval_set backbone", "train_size seed score in_distribution"),
    "robustness_examples": ("eval_set each", ""),
}


def find_folder(given: PathLike | None) -> Path:
    """Paths are written from the project's root, and a notebook runs one folder below it."""
    wanted = [Path(given).expanduser()] if given else [Path("results/small"), Path("results/demo")]
    return next((base / path for base in (Path(), Path("..")) for path in wanted if (base / path).is_dir()), wanted[-1])


def read_folders(folders: Sequence[Path]) -> tuple[dict[str, Any], Tables]:
    names = distinct_names(str(folder.resolve()) for folder in folders)
    # Single runs that are given side by side are labelled together.
    single = [folder for folder in folders if (folder / "summary.json").is_file()]
    groups = {names[str(f.resolve())]: single if f in single else [f] for f in folders if f not in single[1:]}
    facts, parts, homes = {}, defaultdict(list), dict[str, Path]()
    for name, group in groups.items():
        facts[name], tables, places = _read(group)
        prefix = f"{name}/" if len(groups) > 1 else ""  # two folders may hold runs of one name
        homes |= {prefix + run: place for run, place in places.items()}
        for table, frame in _completed(tables).items():
            own = {"folder": name} if table in ("runs", "robustness") else {}
            parts[table].append(frame.assign(run=prefix + frame["run"], **own))
    tables = {t: pd.concat([f for f in fs if len(f)] or fs[:1], ignore_index=True) for t, fs in parts.items()}
    runs = tables["runs"]
    if runs["protocol"].nunique() > 1:  # apart as two backbones are, so that nothing averages over them
        runs["backbone"] = runs["backbone"].map(label) + ", " + runs["protocol"] + " protocol"
    joined = {key: value for each in reversed(facts.values()) for key, value in each.items()}
    joined["name"] = ", ".join(each["name"] for each in facts.values())
    joined["caveat"] = " ".join(dict.fromkeys(each["caveat"] for each in facts.values()))
    labels = {name: text for each in facts.values() for name, text in each.get("labels", {}).items()}
    for column in ("target", "method"):  # two names that print alike keep their own
        shown = {name: labels.get(name, label(name)) for name in runs[column].unique()}
        labels |= {name: name for name, text in shown.items() if Counter(shown.values())[text] > 1}
    return joined | {"labels": labels, "folders": facts, "run_folders": homes}, tables


def _read(group: Sequence[Path]) -> tuple[dict[str, Any], Tables, dict[str, Path]]:
    folder = group[0]
    if (folder / "results.json").is_file():
        tables = {table: read_table(folder, table) for table in TABLES}
        return (
            read_json(folder / "results.json"),
            tables,
            {r: folder / "runs" / r for r in tables["runs"].get("run", ())},
        )
    name = folder.resolve().name
    if (folder / "events.jsonl").is_file() and not (folder / "summary.json").is_file():
        rows = [(table, {"run": name, **row}) for table, row in session_rows(folder.resolve())]
        return {"name": name, "caveat": ""}, _tables(rows), {}
    finished = (
        group if (folder / "summary.json").is_file() else [p.parent for p in sorted(folder.glob("*/summary.json"))]
    )
    places = {name: Path(path) for path, name in distinct_names(str(run.resolve()) for run in finished).items()}
    rows, facts = single_runs(places)
    if not rows:
        raise InputError(
            f"{folder} is not a results folder: it has no results.json, no finished adaptation and no session. "
            "`tta reproduce` writes one."
        )
    return {"name": name, **facts}, _tables(rows), places


def _tables(rows: Iterable[tuple[str, dict[str, Any]]]) -> Tables:
    grouped = defaultdict(list)
    for table, row in rows:
        grouped[table].append(row)
    return {table: pd.DataFrame(grouped[table]) for table in TABLES}


def _completed(tables: Tables) -> Tables:
    for table, frame in tables.items():
        text, numbers = (columns.split() for columns in _COLUMNS.get(table, ("", "")))
        for column in ("run", *text):
            frame[column] = (frame[column].fillna("") if column in frame else pd.Series("", frame.index)).astype(str)
        for column in numbers:
            frame[column] = pd.to_numeric(frame[column]) if column in frame else np.nan
    runs = tables["runs"]
    runs["planned_length"] = runs["planned_length"].fillna(runs["stream_length"])
    tuning = runs["study"] == "tuning"  # scored on other questions than the reported runs
    runs.loc[tuning, "variant"] = [f"learning_rate={rate:g}" for rate in runs["learning_rate"][tuning]]
    # Whatever a sweep varied becomes a column, to filter and group by.
    varied = pd.DataFrame([varied_settings(a) | varied_settings(b) for a, b in runs[["variant", "parameters"]].values])
    for column in varied.columns.difference([*runs.columns, "folder"]):
        numbers = pd.to_numeric(varied[column], errors="coerce")
        runs[column] = numbers if numbers.count() == varied[column].count() else varied[column]
    return tables
