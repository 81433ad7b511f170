"""A results folder as DataFrames."""

import ast
import gzip
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tta_lib.disk import PathLike, inert_cell, read_json, written_aside
from tta_lib.errors import InputError, unknown
from tta_lib.report.style import label

TABLES = ("runs", "curves", "traces", "arms", "choices", "noise", "transfer", "questions", "sources", "robustness")
_PACKED = ("questions", "arms", "traces")
_MEASURED = ("f1", "best_source_f1", "dev_size", "decided", "credits", "regret", "cpu_seconds", "added_mib")
_TEXT = (
    "run", "study", "backbone", "target", "method", "variant", "source", "domain", "best_source", "returned_source",
    "source_by_mean", "source_by_bonus", "drift", "train_set", "eval_set", "true", "given",
)  # fmt: skip


def _path(folder: Path, table: str) -> Path:
    return folder / (f"{table}.csv.gz" if table in _PACKED else f"{table}.csv")


def read_table(folder: Path, table: str) -> pd.DataFrame:
    path = _path(folder, table)
    if not path.exists():
        return pd.DataFrame()
    text = [*_TEXT, "sources"] if table == "choices" else list(_TEXT)
    try:  # a name such as "007" or "None" stays text
        frame = pd.read_csv(path, dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=[""])
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    for column in set(text) & set(frame):
        frame[column] = frame[column].fillna("").str.replace(r"^'(?=\s*[=+\-@])", "", regex=True)
    return frame


def as_csv(frame: pd.DataFrame) -> str:
    frame = frame.copy()
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        frame[column] = frame[column].map(lambda cell: inert_cell(cell) if isinstance(cell, str) else cell)
    frame.columns = [inert_cell(str(column)) for column in frame.columns]
    return frame.to_csv(index=False, float_format="%.8g", lineterminator="\n")


def write_table(folder: Path, table: str, frame: pd.DataFrame) -> bool:
    """Returns whether the file changed."""
    decimals = {column: 4 for column in frame.columns if column != "learning_rate"}
    path, content = _path(folder, table), as_csv(frame.round(decimals)).encode()
    if path.exists() and content == (gzip.decompress(path.read_bytes()) if table in _PACKED else path.read_bytes()):
        return False
    with written_aside(path) as scratch:
        scratch.write_bytes(gzip.compress(content, mtime=0) if table in _PACKED else content)
    return True


@dataclass(frozen=True, eq=False)
class Results:
    folder: Path
    facts: dict[str, Any]
    tables: dict[str, pd.DataFrame]

    @classmethod
    def load(cls, folder: PathLike | None = None) -> Self:
        """Without a folder: `results/small`, or else `results/demo`, here or one level up."""
        usual = (Path(base, "results", name) for base in (".", "..") for name in ("small", "demo"))
        folder = Path(folder or next((path for path in usual if path.is_dir()), "results/demo")).expanduser()
        if not (folder / "results.json").is_file():
            raise InputError(f"{folder} is not a results folder: it has no results.json. `tta reproduce` writes one.")
        tables = {table: read_table(folder, table) for table in TABLES}
        runs = tables["runs"]
        if len(runs):
            runs["variant"] = runs.get("variant", "")
            for column in _MEASURED:
                runs[column] = runs.get(column, np.nan)
            if runs["protocol"].nunique() > 1:  # apart as two backbones are, so that nothing averages over them
                runs["backbone"] = runs["backbone"].map(label) + ", " + runs["protocol"] + " protocol"
        return cls(folder, read_json(folder / "results.json"), tables)

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each planned run; `f1` is empty where the run is missing."""
        return self.tables["runs"]

    def where(self, **wanted: Any) -> Self:
        """Only the runs with these values, such as `backbone="tiny", method=["ucb", "co-ucb"]`. `None` keeps all."""
        runs = self.runs
        for column, value in wanted.items():
            if column not in self.runs:
                raise unknown("column", column, self.runs.columns)
            if value is not None:
                value = ast.literal_eval(value) if isinstance(value, str) and value.startswith("[") else value
                values = list(value) if isinstance(value, list | tuple | set) else [value]
                for missing in set(values) - set(self.runs[column]):
                    raise unknown(column, missing, map(str, self.runs[column].unique()))
                runs = runs[runs[column].isin(values)]
        return replace(self, tables={**self.tables, "runs": runs})

    def study(self, *studies: str, method: str | tuple[str, ...] = ()) -> pd.DataFrame:
        if not len(self.runs):
            return self.runs
        methods = (method,) if isinstance(method, str) else method
        runs = self.runs[self.runs["study"].isin(studies)]
        return runs[runs["method"].isin(methods)] if methods else runs

    def extended(self, study: str, methods: tuple[str, ...]) -> pd.DataFrame:
        """A study's runs, after the main study's runs of some methods on the same backbones and targets."""
        own = self.study(study)
        return pd.concat([self.study("main", method=methods).merge(own[["backbone", "target"]].drop_duplicates()), own])

    def detail(self, table: str, runs: pd.DataFrame | None = None) -> pd.DataFrame:
        """The rows of `curves`, `traces`, `arms`, `choices`, `noise` or `transfer`, beside their run's labels."""
        runs = self.runs if runs is None else runs
        labels = runs[["run", "study", "backbone", "target", "method", "variant", "seed", "noise_rate", "drift"]]
        return labels.merge(self.tables[table], on="run") if len(self.tables[table]) else labels.iloc[:0]

    @cached_property
    def question_f1(self) -> dict[str, np.ndarray]:
        """Each run's F1 on each dev question."""
        table = self.tables["questions"]
        rows = table.drop(columns="run").to_numpy(float) if len(table) else ()
        return {name: row[~np.isnan(row)] for name, row in zip(table.get("run", ()), rows, strict=True)}

    def scale(self, runs: pd.DataFrame) -> str:
        """The backbone, data, stream length and seeds behind some runs, for a caption."""
        done = runs[runs["status"] == "finished"]
        parts = [
            f"{label(backbone)}: streams of {_range(group['stream_length'])}, {_range(group['dev_size'])} dev questions"
            for backbone, group in done.groupby("backbone", sort=False)
        ]
        if len(done):
            parts.append(f"targets {', '.join(map(label, done['target'].unique()))}")
            parts.append(f"seeds {', '.join(map(str, sorted(done['seed'].unique())))}")
            parts.append(f"{' and '.join(done['protocol'].unique())} protocol")
            if len(precisions := sorted(done["precision"].unique())) > 1:
                parts.append(f"some runs in {' and some in '.join(precisions)}")
        missing = f" {len(runs) - len(done)} of {len(runs)} planned runs are missing." if len(done) < len(runs) else ""
        described = "; ".join(parts) or "Nothing has run"
        return f"Profile {self.facts['name']}. {described}.{missing} {self.facts['caveat']}".strip()


def _range(values: pd.Series) -> str:
    low, high = int(values.min()), int(values.max())
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"
