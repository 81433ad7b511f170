"""Every figure and table by name, in reading order."""

from collections.abc import Callable
from typing import NamedTuple

from tta_lib.report.figures import effort, extra, long_streams, paper
from tta_lib.report.figures import robustness as robustness_figures
from tta_lib.report.results import Results
from tta_lib.report.style import Plot
from tta_lib.report.tables import claims, judges, robustness, scores
from tta_lib.report.tables.table import Table


class Output(NamedTuple):
    make: Callable[..., Plot | Table | None]
    study: str
    """It needs runs of one of these studies, or any simulated runs if none is named."""
    method: str = ""
    """And among them, runs of this method."""

    def planned(self, results: Results) -> bool:
        if self.study == "robustness":
            return bool(len(results.tables["robustness"])) or "robustness" in results.facts
        return bool(len(results.study(*self.study.split(), method=self.method) if self.study else results.featured()))


SECTIONS = {
    "Which method ends with the best model?": {
        "fig04_comparison": Output(paper.comparison, ""),
        "comparison": Output(scores.comparison, ""),
        "sweep_curves": Output(extra.own_sweep, "sweep"),
        "sweep_axes": Output(extra.sweep_axes, "main sweep"),
    },
    "Which source do the judges prefer?": {
        "session_standings": Output(scores.session_standings, "live"),
        "session_rewards": Output(extra.session_rewards, "live"),
    },
    "Which of the paper's claims hold?": {
        "claims": Output(claims.claims, "main", "co-ucb"),
        "claims_by_verdicts": Output(long_streams.claims_by_verdicts, "main", "co-ucb"),
        "what_winners_teach": Output(long_streams.what_winners_teach, "main", "co-ucb"),
    },
    "What happens during adaptation?": {
        "fig05_during_adaptation": Output(paper.during_adaptation, "main noise"),
        "fig11_during_adaptation": Output(paper.during_adaptation_rest, "noise"),
    },
    "How much noise can it bear?": {
        "fig03_noise_transitions": Output(paper.noise_transitions, "noise"),
        "fig06_noise_rate": Output(paper.noise_rate, "noise"),
    },
    "Where does the feedback go?": {
        "fig07_rewards_and_counts": Output(paper.rewards_and_counts, "main", "co-ucb"),
        "fig08_reward_over_time": Output(paper.reward_over_time, "main", "co-ucb"),
        "returned_model": Output(scores.returned_model, "main", "co-ucb"),
        "regret": Output(extra.regret, "main", "co-ucb"),
    },
    "Do more sources, or preferences, change the picture?": {
        "fig09_source_count": Output(paper.source_count, "source-count"),
        "fig10_ucb_preference": Output(paper.preference, "main", "ucb-preference"),
    },
    "Does collaboration matter?": {
        "table1_ablation": Output(scores.ablation, "main", "co-ucb"),
        "table1_published": Output(scores.published_ablation, "main"),
        "table2_rewards": Output(scores.rewards, "main", "co-ucb"),
        "table2_published": Output(scores.published_rewards, "main"),
    },
    "How much is there to gain?": {
        "transfer": Output(extra.transfer, "main"),
        "gold_ceiling": Output(extra.gold_ceiling, "main", "gold"),
    },
    "Can less feedback do more?": {
        "f1_by_verdicts": Output(extra.feedback_efficiency, "main", "challenger"),
        "challenger_goals": Output(scores.challenger_targets, "main", "challenger"),
        "feedback_efficiency": Output(scores.feedback_efficiency, "main", "challenger"),
        "challenger_ablation": Output(scores.challenger_ablation, "ablation"),
        "simulated_users": Output(scores.simulated_users, "users"),
        "rivals": Output(scores.rivals, "rivals"),
    },
    "What if the judge errs?": {
        "judges": Output(judges.gain_by_judge, "judges"),
        "f1_by_effort": Output(effort.by_effort, "judges"),
    },
    "What if the stream changes?": {
        "drift": Output(extra.drift, "drift"),
        "drift_recovery": Output(scores.drift_recovery, "drift"),
    },
    "Are sample-efficient models more robust?": {
        "robustness_findings": Output(robustness.findings, "robustness"),
        "robustness_prompting": Output(robustness_figures.prompting, "robustness"),
        "robustness_size": Output(robustness_figures.size, "robustness"),
        "robustness_pretraining": Output(robustness_figures.pretraining, "robustness"),
        "robustness_own": Output(robustness_figures.own, "robustness"),
        "robustness_effects": Output(robustness.effects, "robustness"),
        "source_size": Output(extra.source_size, "source-size"),
    },
    "How were the learning rates chosen?": {"tuning": Output(scores.tuning, "tuning")},
}
OUTPUTS = {name: output for outputs in SECTIONS.values() for name, output in outputs.items()}
