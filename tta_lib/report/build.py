"""Every figure and table by name, and the files that `tta report` writes from them."""

import base64
import html
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from tta_lib.disk import PathLike
from tta_lib.errors import RunError, unknown
from tta_lib.report import claims, extra_figures, paper_figures, robustness_report, tables
from tta_lib.report.results import Results
from tta_lib.report.style import Plot
from tta_lib.report.table import Table
from tta_lib.settings import checked_parameters


class Output(NamedTuple):
    make: Callable[[Results], Plot | Table | None]
    study: str
    method: str = ""

    def planned(self, results: Results) -> bool:
        if self.study == "robustness":
            return bool(len(results.tables["robustness"])) or "robustness" in results.facts
        return bool(len(results.study(*self.study.split(), method=self.method or ())))


OUTPUTS = {
    "comparison": Output(tables.comparison, "main sweep"),
    "sweep_curves": Output(extra_figures.own_sweep, "sweep"),
    "fig04_comparison": Output(paper_figures.comparison, "main"),
    "claims": Output(claims.claims, "noise"),
    "fig03_noise_transitions": Output(paper_figures.noise_transitions, "noise"),
    "fig05_during_adaptation": Output(paper_figures.during_adaptation, "noise"),
    "fig11_during_adaptation": Output(paper_figures.during_adaptation_rest, "noise"),
    "fig06_noise_rate": Output(paper_figures.noise_rate, "noise"),
    "fig07_rewards_and_counts": Output(paper_figures.rewards_and_counts, "main", "co-ucb"),
    "fig08_reward_over_time": Output(paper_figures.reward_over_time, "main", "co-ucb"),
    "fig09_source_count": Output(paper_figures.source_count, "source-count"),
    "fig10_ucb_preference": Output(paper_figures.preference, "main", "ucb-preference"),
    "table1_ablation": Output(tables.ablation, "main", "co-ucb"),
    "table1_published": Output(tables.published_ablation, "main"),
    "table2_rewards": Output(tables.rewards, "main", "co-ucb"),
    "table2_published": Output(tables.published_rewards, "main"),
    "returned_model": Output(tables.returned_model, "main", "co-ucb"),
    "tuning": Output(tables.tuning, "tuning"),
    "transfer": Output(extra_figures.transfer, "main", "best-source"),
    "regret": Output(extra_figures.regret, "main", "co-ucb"),
    "gold_ceiling": Output(extra_figures.gold_ceiling, "main", "gold"),
    "f1_by_verdicts": Output(extra_figures.feedback_efficiency, "main", "challenger"),
    "challenger_goals": Output(tables.challenger_targets, "main", "challenger"),
    "feedback_efficiency": Output(tables.feedback_efficiency, "main", "challenger"),
    "challenger_ablation": Output(tables.challenger_ablation, "ablation"),
    "simulated_users": Output(tables.simulated_users, "users"),
    "rivals": Output(tables.rivals, "rivals"),
    "drift": Output(extra_figures.drift, "drift"),
    "drift_recovery": Output(tables.drift_recovery, "drift"),
    "robustness_prompting": Output(robustness_report.prompting, "robustness"),
    "robustness_size": Output(robustness_report.size, "robustness"),
    "robustness_pretraining": Output(robustness_report.pretraining, "robustness"),
    "robustness_own": Output(robustness_report.own, "robustness"),
    "robustness_effects": Output(robustness_report.effects, "robustness"),
    "robustness_findings": Output(robustness_report.findings, "robustness"),
    "source_size": Output(extra_figures.source_size, "source-size"),
}
_STYLE = """body{font:15px/1.5 system-ui,sans-serif;max-width:72em;margin:2em auto;padding:0 1em;color:#222}
img{max-width:100%}section{margin:2.5em 0;overflow-x:auto}table{border-collapse:collapse;font-size:13px}
td,th{padding:.2em .7em;border-bottom:1px solid #ddd;text-align:left}nav a{margin-right:.8em}"""


class Report:
    """Draws outputs by name, and saves each under `figures/` or `tables/` as it does."""

    def __init__(self, results: PathLike | Results | None = None, out: PathLike | None = None) -> None:
        self.results = results if isinstance(results, Results) else Results.load(results)
        self.out = Path(out).expanduser() if out else self.results.folder

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        checked_parameters(namespace, ["results", "out"])
        return cls(namespace["results"], namespace["out"])

    def draw(self, name: str) -> Plot | Table | None:
        """The output, or `None` if these results have no runs planned for it."""
        if name not in OUTPUTS:
            raise unknown("figure or table", name, OUTPUTS)
        made = OUTPUTS[name].make(self.results) if OUTPUTS[name].planned(self.results) else None
        if made is None:
            return None
        folder = self.out / ("tables" if isinstance(made, Table) else "figures")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if isinstance(made, Table):
                made.save(folder / name)
            else:
                made.savefig(folder / f"{name}.png", dpi=150, metadata={"Software": None})
                made.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
        except OSError as error:
            raise RunError(f"Could not write to {folder}: {error.strerror}.") from error
        return made

    def write_all(self) -> Path:
        """Every output, and one HTML page that holds them all."""
        sections = {}
        for name in OUTPUTS:
            if isinstance(made := self.draw(name), Table):
                sections[name] = made._repr_html_()
            elif made:
                picture = base64.b64encode((self.out / "figures" / f"{name}.png").read_bytes()).decode()
                described = html.escape(" ".join(" ".join(text.get_text().split()) for text in made.texts))
                sections[name] = f'<img alt="{described}" src="data:image/png;base64,{picture}">'
        title = html.escape(f"tta_lib results: {self.results.facts['name']}")
        self.out.mkdir(parents=True, exist_ok=True)
        page = self.out / "report.html"
        page.write_text(
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
            f"<h1>{title}</h1><p>{html.escape(self.results.facts['caveat'])}</p><nav>"
            + " ".join(f'<a href="#{name}">{name}</a>' for name in sections)
            + "</nav>"
            + "\n".join(f'<section id="{name}">{body}</section>' for name, body in sections.items())
            + "</html>\n",
            encoding="utf-8",
        )
        return page


def headline(folder: PathLike) -> str:
    """What a sweep prints at its end."""
    results = Results.load(folder)
    name = "comparison" if OUTPUTS["comparison"].planned(results) else "robustness_effects"
    return (
        f"{OUTPUTS[name].make(results)}\n\nFigures: {results.folder / 'figures'}\nTables:  {results.folder / 'tables'}"
    )
