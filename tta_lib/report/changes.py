"""The dev questions that adaptation fixed and broke. These need the run folders, which hold the text."""

import html
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd

from tta_lib.disk import PathLike, read_json
from tta_lib.errors import InputError
from tta_lib.highlight import highlighted
from tta_lib.report.results import Results


@dataclass(frozen=True, eq=False)
class Changes:
    """In a notebook, it shows one page of the fixed questions and one of the broken ones."""

    run: str
    """Which run they are from."""
    questions: pd.DataFrame
    """A row for each dev question; `change` is the adapted model's F1 less the best source's."""
    shown: int = 5
    """Questions of each kind on a page."""
    number: int = 1
    """The page that shows."""

    @property
    def pages(self) -> int:
        """How many there are."""
        change = self.questions.get("change", pd.Series())
        return max(1, math.ceil(max((change > 0).sum(), (change < 0).sum()) / self.shown))

    def page(self, number: int) -> Self:
        """Another page, from 1 to `pages`."""
        if not 1 <= int(number) <= self.pages:
            raise InputError(f"There is no page {number}: the last is {self.pages}.")
        return replace(self, number=int(number))

    def _repr_html_(self) -> str:
        if self.questions.empty:
            return f"<p>{html.escape(self.run)}</p>"
        ordered = self.questions.sort_values("change", kind="stable")
        groups = {"Fixed": ordered[ordered["change"] > 0][::-1], "Broke": ordered[ordered["change"] < 0]}
        parts = [
            f"<p>{html.escape(self.run)}. Page {self.number} of {self.pages}. "
            "A marks the best source's answer, B the adapted model's.</p>"
        ]
        for title, rows in groups.items():
            parts.append(f"<h4>{title}: {len(rows)} of {len(ordered)}</h4>")
            parts += [
                f"<p><b>{html.escape(row.question)}</b> (F1 {row.before_f1:.0f} to {row.after_f1:.0f}; gold: "
                f"{html.escape(' | '.join(row.answers))})</p>{highlighted(row.passage, [row.before, row.after])}"
                for row in rows.iloc[(self.number - 1) * self.shown : self.number * self.shown].itertuples()
            ]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def changes(source: Results | PathLike, shown: int = 5) -> Changes:
    """For a run folder, or for the run with the largest gain among results that have their folders."""
    results = source if isinstance(source, Results) else Results.load(source)
    ranked = results.runs.sort_values("gain", ascending=False)
    for run in ranked.itertuples():
        path = Path(results.facts.get("run_folders", {}).get(run.run, ""), "predictions.json")
        if path.is_file():
            stored = read_json(path)
            frame = pd.DataFrame(stored["questions"]).eval("change = after_f1 - before_f1")
            name = "{} on {}, {}, seed {}".format(*map(results.label, (run.method, run.target, run.backbone, run.seed)))
            return Changes(name, frame.assign(passage=[stored["passages"][i] for i in frame["passage"]]), shown)
    only = " ".join(ranked[["study", "backbone", "target", "method"]].iloc[0]) if len(ranked) else "main"
    advice = (
        "The questions are in the run folders, and these results have none. To make some, run "
        f"`tta reproduce --profile {results.facts['name']} --out results/again --only {only}` and load results/again."
    )
    return Changes(advice, pd.DataFrame())
