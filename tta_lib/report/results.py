"""Results as DataFrames: load them, narrow them down, and compare."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tta_lib import names
from tta_lib.disk import PathLike
from tta_lib.errors import InputError, unknown
from tta_lib.report.reading.folders import find_folder, read_folders
from tta_lib.report.stats import comparisons
from tta_lib.report.stats.comparisons import CONDITIONS
from tta_lib.report.style import METHODS

log = logging.getLogger("tta_lib")
PANEL = ["folder", "backbone", "target"]
_LENIENT = " The lenient judge is a simulation, fitted to 274 ratings by people."
_OF_THE_END = ("exact_match", "verdicts", "decided", "credits", "regret", "seconds", "cpu_seconds")


@dataclass(frozen=True, eq=False)
class Results:
    """The numbers of many runs. `Results.load` makes one."""

    folder: Path
    """The first folder that was loaded."""
    facts: dict[str, Any]
    """What is in no run, such as the `name` and the `caveat` that captions carry."""
    tables: dict[str, pd.DataFrame]
    """The tidy tables of a [results folder](run-folders.md#a-results-folder), by name."""
    chosen: Mapping[str, list[Any]] = field(default_factory=dict)
    """The filters that made this view."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Your own words for methods, targets, backbones and axes."""
    order: Sequence[str] = ()
    """Methods, targets or backbones that come first."""

    @classmethod
    def load(cls, folder: PathLike | Sequence[PathLike] | None = None, *more: PathLike) -> Self:
        """Read one folder or several. A `folder` column tells them apart.

        Args:
            folder: What `tta reproduce` or `tta sweep` wrote, a single run, a folder of single runs, or a live session.
                A relative path is also looked for one folder up. `None` takes `results/small`, or else `results/demo`.
            *more: Further folders.

        Raises:
            TTAError: A folder holds no results.
        """
        given = [*(folder if isinstance(folder, list | tuple) else [folder]), *more]
        folders = list(dict.fromkeys(map(find_folder, given)))
        facts, tables = read_folders(folders)
        return cls(folders[0], facts, tables, {"folder": list(facts["folders"])} if len(facts["folders"]) > 1 else {})

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each planned run; `f1` is empty where the run is missing."""
        return self.tables["runs"]

    def where(self, **wanted: Any) -> Self:
        """A view of the runs with these values, such as `backbone="tiny", method=["ucb", "co-ucb"]`.

        `None` keeps all. An unknown value is an error, and one that the other filters rule out gives a warning.
        """
        tables, chosen = dict(self.tables), {}
        for column, value in wanted.items():
            table = "runs" if column in self.runs else "robustness"
            if column not in tables[table]:
                raise unknown("column", column, self.runs.columns)
            if value is not None:
                chosen[column] = _values(column, value, self.tables[table][column])
                tables[table] = tables[table][tables[table][column].isin(chosen[column])]
        for column in set(chosen) & set(self.runs):
            for value in set(chosen[column]) - set(tables["runs"][column]):
                own = self.runs[self.runs[column] == value]
                others = [
                    f"{key} {', '.join(map(str, own[key].unique()))}" for key in chosen if key != column and key in own
                ]
                log.warning(
                    "No run with %s=%r passes the other filters. Its runs have %s.", column, value, "; ".join(others)
                )
        return replace(self, tables=tables, chosen={**self.chosen, **chosen})

    def at(self, verdicts: int) -> Self:
        """A view of the runs as they stood after so many verdicts, with their `f1` from then.

        Runs that were not scored at that point are left out, except those that never change and the missing.
        """
        runs, curves, inside = self.runs, self.tables["curves"], self.tables["curve_questions"]
        then = runs["run"].map(curves[curves["verdicts"] == verdicts].set_index("run")["f1"])
        if then.isna().all():
            raise unknown("number of verdicts", verdicts, (f"{each:.0f}" for each in curves["verdicts"].unique()))
        last = runs["run"].map(curves.groupby("run")["verdicts"].max())
        then, earlier = then.fillna(runs["f1"].where(last == 0)), last > verdicts
        runs = runs.assign(**{column: runs[column].mask(earlier) for column in _OF_THE_END if column in runs})
        runs = runs.assign(f1=then, stream_length=verdicts, planned_length=verdicts)[then.notna() | last.isna()]
        final, inside = self.tables["questions"], inside[inside["verdicts"] == verdicts]
        scores = pd.DataFrame([each.split() for each in inside["each"]], dtype=float).add_prefix("q")
        parts = [final[~final["run"].isin(self.runs["run"][earlier])], scores.assign(run=inside["run"].to_numpy())]
        questions = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
        tables = {"runs": runs, "questions": questions, "curves": curves[curves["verdicts"] <= verdicts]}
        return replace(
            self, tables={**self.tables, **tables}, chosen={**self.chosen, "folder": list(runs["folder"].unique())}
        )

    def summary(self, by: str | Sequence[str] = "method", value: str = "f1") -> pd.DataFrame:
        """Means over seeds and targets, with 95% intervals.

        Args:
            by: Columns of `runs` to split by. Methods and conditions always get rows of their own.
            value: Any numeric column of `runs`.

        Returns:
            The columns that tell the rows apart, the mean under `value`'s name, `low`, `high`, `seeds` and `targets`.
        """
        return comparisons.summary(self.ordered(self.runs), self.question_f1, self._columns(by, value), value)

    def compare(
        self, method: str | Sequence[str] | None, baseline: str, by: str | Sequence[str] = (), value: str = "f1"
    ) -> pd.DataFrame:
        """Paired differences from a baseline: a row for each condition in which both ran.

        Args:
            method: One method, several, or `None` for all others.
            baseline: The method to subtract.
            by: Columns that split the rows further, such as `"target"`.
            value: Any numeric column of `runs`.

        Returns:
            `difference` with the `low` and `high` of its 95% interval, `p` corrected for the number of rows,
            `p_uncorrected`, `probability_of_improvement`, `seeds` and `targets`.

        Raises:
            TTAError: The methods never ran under the same conditions.
        """
        runs = self.ordered(self.runs)
        is_baseline = runs["method"].isin(_values("method", baseline, runs["method"]))
        methods = [] if method is None else _values("method", method, runs["method"])
        pair = comparisons.pairs_with_source if baseline == "best-source" else comparisons.pairs
        both = pair(runs[runs["method"].isin(methods) if methods else ~is_baseline], runs[is_baseline])
        if (alone := [name for name in methods if name not in set(both["method"])]) or both.empty:
            problem = (
                f"No finished run of {', '.join(alone) or 'another method'} shares its sources, target, seed and "
                f"conditions with one of {baseline}. summary() shows under which conditions each ran."
            )
            if both.empty:
                raise InputError(problem)
            log.warning(problem)
        return comparisons.differences(both, self.question_f1, self._columns(by, value), value)

    def detail(self, table: str, runs: pd.DataFrame | None = None) -> pd.DataFrame:
        """The rows of `curves`, `traces`, `arms`, `choices`, `noise` or `transfer`, beside their run's labels."""
        if table not in self.tables:
            raise unknown("table", table, self.tables)
        runs, rows = self.runs if runs is None else runs, self.tables[table]
        beside = ["folder", "study", "backbone", "target", "method", "series", "variant", "parameters", "seed"]
        beside += ["noise_rate", "drift", "best_source_f1"]
        return runs[["run", *(column for column in beside if column in runs and column not in rows)]].merge(
            rows, on="run"
        )

    @cached_property
    def question_f1(self) -> dict[str, np.ndarray]:
        table = self.tables["questions"]
        rows = table.drop(columns="run").to_numpy(float)
        return {name: row[~np.isnan(row)] for name, row in zip(table["run"], rows, strict=True)}

    def _columns(self, by: str | Sequence[str], value: str) -> list[str]:
        columns = [by] if isinstance(by, str) else list(by)
        for column in {*columns} - set(self.runs):
            raise unknown("column", column, self.runs.columns)
        if value not in (numeric := self.runs.select_dtypes("number").columns):
            raise unknown("numeric column", value, numeric)
        return columns

    # What follows chooses and words the runs of the named figures and tables.

    def study(self, *studies: str, method: str | Sequence[str] = ()) -> pd.DataFrame:
        runs = self.runs[self.runs["study"].isin(studies)]
        return runs[runs["method"].isin([method] if isinstance(method, str) else method)] if method else runs

    def extended(self, study: str, methods: Sequence[str]) -> pd.DataFrame:
        own = self.study(study)
        return pd.concat([self.study("main", method=methods).merge(own[PANEL].drop_duplicates()), own])

    def as_long_as(self, study: str) -> Self:
        # Where a side study has shorter streams, the main study's runs as they stood at that length.
        own = self.study(study)[["backbone", "planned_length"]].merge(self.study("main"), on="backbone")
        shorter = own["planned_length_x"][own["planned_length_x"] < own["planned_length_y"]].unique()
        scored = len(shorter) == 1 and shorter[0] in set(self.tables["curves"]["verdicts"])
        return self.at(int(shorter[0])) if scored else self

    def featured(self, *methods: str, own: bool = False) -> pd.DataFrame:
        # The main study's runs of these methods, and with `own` of the user's. A filter overrides that choice.
        runs = self.runs[self.runs["study"] != "live"]
        if set(self.chosen) <= {*PANEL, "seed", "method"} or self.chosen.get("study") == ["main"]:
            usual = runs["study"].isin(["main", "sweep"])
            if "method" in self.chosen:
                usual |= runs["study"].isin(["rivals", "ablation"])
                return runs[usual | ~runs["method"].isin(runs["method"][usual])]
            wanted = runs["method"].isin(methods) | (own & ~runs["method"].isin(METHODS)) if methods else True
            if usual.any():
                return runs[usual & wanted]
        tuning = runs["study"] == "tuning"
        return runs if tuning.all() or "study" in self.chosen else runs[~tuning]

    @cached_property
    def all_labels(self) -> dict[str, str]:
        return {**self.facts.get("labels", {}), **self.labels}

    def label(self, name: object) -> str:
        return self.all_labels.get(str(name)) or names.label(name)

    def setup(self, folder: str, backbone: str) -> str:
        return self.label(backbone) + f" ({self.label(folder)})" * (self.runs["folder"].nunique() > 1)

    def ordered(self, runs: pd.DataFrame) -> pd.DataFrame:
        def rank(column: pd.Series) -> pd.Series:
            usual = [*METHODS, *sorted(set(column))] if column.name == "method" else self.runs[column.name].unique()
            return column.map({name: place for place, name in enumerate(dict.fromkeys([*self.order, *usual]))})

        return runs.sort_values(["folder", "backbone", "method", "target"], key=rank, kind="stable")

    def labelled(self, runs: pd.DataFrame, but: Iterable[str] = ()) -> pd.DataFrame:
        # In order, with a `series` column: the method, and whatever else tells a panel's runs apart.
        differs = runs.groupby(PANEL)[[key for key in CONDITIONS if CONDITIONS[key] and key not in but]].nunique() > 1
        varying = [key for key in differs if differs[key].any()]

        def series(run: Mapping[str, Any]) -> str:
            words = [CONDITIONS[key].format(run[key]) for key in varying if run[key]]
            said = run["variant"] and run["study"] == "sweep"  # a sweep's label has all that varies
            notes = ", ".join(filter(None, [run["parameters"], *([] if said else words), run["variant"]]))
            return self.label(self.label(run["method"]) + f" ({notes})") if notes else self.label(run["method"])

        runs = self.ordered(runs)
        return runs.assign(series=[series(run) for run in runs.to_dict("records")])

    def scale(self, runs: pd.DataFrame) -> str:
        """The backbone, data, stream length and seeds behind some runs, for a caption."""
        if len(runs) and (runs["study"] == "live").all():
            return " ".join(
                f"Session {run.target}: {self.label(run.method)} with {run.sources} sources, after "
                f"{run.stream_length:,} verdicts, of which {run.decided:,.0f} chose an answer; seed {run.seed}."
                for run in runs.itertuples()
            )
        done = self.ordered(runs[(runs["status"] == "finished") & (runs["study"] != "live")])
        parts = [
            f"{self.setup(*key)}: streams of {_range(own['stream_length'])} verdicts, scored on "
            f"{_range(own['dev_size'])} dev questions"
            for key, own in done.groupby(["folder", "backbone"], sort=False)
        ]
        if len(done):
            parts.append(f"targets {', '.join(map(self.label, self.in_order(done['target'])))}")
            parts.append(f"seeds {', '.join(map(str, sorted(done['seed'].unique())))}")
            parts.append(f"{' and '.join(done['protocol'].unique())} protocol")
            for key, usual in (("noise_rate", 0), ("user", "index")):
                parts += [CONDITIONS[key].format(done[key].iloc[0])] * (
                    done[key].nunique() == 1 and usual not in set(done[key])
                )
            if len(precisions := sorted(done["precision"].unique())) > 1:
                parts.append(f"some runs in {' and some in '.join(precisions)}")
        missing = f" {len(runs) - len(done)} of {len(runs)} planned runs are missing." if len(done) < len(runs) else ""
        drawn = [self.facts.get("folders", {}).get(folder, self.facts) for folder in runs["folder"].unique()] or [
            self.facts
        ]
        titles, caveats = (dict.fromkeys(facts[key] for facts in drawn) for key in ("name", "caveat"))
        described = "; ".join(parts) or "Nothing has run"
        lenient = _LENIENT * ("lenient" in set(done["user"]))
        return f"Profile {', '.join(titles)}. {described}.{missing}{lenient} {' '.join(caveats)}".strip()

    def in_order(self, targets: Iterable[str]) -> list[str]:
        present = dict.fromkeys(targets)
        return [name for name in dict.fromkeys([*self.order, *self.runs["target"], *present]) if name in present]


def _values(column: str, value: Any, present: pd.Series) -> list[Any]:
    """The values that a filter names. A shell and papermill deliver lists and numbers as text."""
    known = {text: each for each in present.dropna().unique().tolist() for text in (each, str(each))}
    if isinstance(value, str) and value not in known and value.startswith("["):
        value = [item.strip(" '\"") for item in value.strip("[]").split(",")]
    values = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if pd.api.types.is_numeric_dtype(present):
        values = [each if each in known else pd.to_numeric(each, errors="coerce") for each in values]
    for missing in (each for each in values if each not in known):
        raise unknown(column, missing if missing == missing else value, map(str, present.dropna().unique()))
    return [known[each] for each in values]


def _range(values: pd.Series) -> str:
    low, high = int(values.min()), int(values.max())
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"
