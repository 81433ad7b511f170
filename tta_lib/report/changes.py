"""The dev questions that adaptation fixed and broke. These need the run folders, which hold the text."""

import html
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from tta_lib.disk import PathLike, read_json
from tta_lib.highlight import highlighted
from tta_lib.report.results import Results


@dataclass(frozen=True, eq=False)
class Changes:
    run: str
    questions: pd.DataFrame
    """A row for each dev question; `change` is the adapted model's F1 less the best source's."""
    shown: int = 5

    def _repr_html_(self) -> str:
        if self.questions.empty:
            return "<p>No run folder is here for these runs, so there are no questions to show.</p>"
        ordered = self.questions.sort_values("change", kind="stable")
        groups = {"Fixed": ordered[ordered["change"] > 0][::-1], "Broke": ordered[ordered["change"] < 0]}
        parts = [f"<p>Run {html.escape(self.run)}. A marks the best source's answer, B the adapted model's.</p>"]
        for title, rows in groups.items():
            parts.append(f"<h4>{title}: {len(rows)} of {len(ordered)}</h4>")
            parts += [
                f"<p><b>{html.escape(row.question)}</b> (F1 {row.before_f1:.0f} to {row.after_f1:.0f}; gold: "
                f"{html.escape(' | '.join(row.answers))})</p>{highlighted(row.passage, [row.before, row.after])}"
                for row in rows.head(self.shown).itertuples()
            ]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def changes(source: Results | PathLike, shown: int = 5) -> Changes:
    """For a run folder, or for the run with the largest gain among results that have their folders."""
    if isinstance(source, Results):
        ranked = source.runs.eval("gain = f1 - best_source_f1").sort_values("gain", ascending=False)
        folders = [source.folder / "runs" / name for name in ranked["run"]]
    else:
        folders = [Path(source)]
    for folder in folders:
        if (folder / "predictions.json").is_file():
            stored = read_json(folder / "predictions.json")
            frame = pd.DataFrame(stored["questions"]).eval("change = after_f1 - before_f1")
            return Changes(folder.name, frame.assign(passage=[stored["passages"][i] for i in frame["passage"]]), shown)
    return Changes("", pd.DataFrame())
