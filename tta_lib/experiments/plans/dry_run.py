"""What `--dry-run` and `--list` print."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from tta_lib.experiments.plans.estimate import SIZES, Estimate, estimate, hardware
from tta_lib.experiments.plans.plan import SELECTORS, Run

GIB = 2**30
_IN_LABELS = {"out", "method", "sources", "method_parameters", "train", "stream", "dev", "shifted", "then", "backbone"}


def dry_run(runs: Sequence[Run], jobs: int, listed: bool = False) -> str:
    if not runs:
        return "The tables hold every selected run."
    costs = {run: estimate(run) for run in runs if not run.finished}
    groups = defaultdict(list)
    for run in runs:
        groups[run.labels["study"], run.labels["backbone"]].append(run)
    lines = [line for group in groups.values() for line in _listing(group, costs)] + [""] if listed else []
    rows = []
    for (study, backbone), group in (groups | {("all", ""): list(runs)}).items():
        to_do = [costs[run] for run in group if run in costs]
        rows.append({"study": study, "backbone": backbone, "runs": len(group), **_totals(to_do, jobs)})
    devices = " and ".join(sorted({hardware(run.settings) for run in runs}))
    lines += [
        pd.DataFrame(rows).to_string(index=False),
        f"\n{len(costs)} of {len(runs)} runs to do. Hours are the sum over these runs, each on {devices}.",
        f"Memory and disk, with checkpoints, are the peaks with {jobs} at a time. All are rough estimates.",
    ]
    if any(0 in cost.downloads.values() for cost in costs.values()):
        lines.append(f"Data of unknown size that is not here yet counts as {SIZES['data']['default'][0]:,} examples.")
    return "\n".join(lines if listed else [*lines, "--list shows each run."])


def _totals(costs: Sequence[Estimate], jobs: int) -> dict[str, object]:
    memory = sum(sorted(cost.memory for cost in costs)[-jobs:])
    disk = sum(cost.disk for cost in costs) + sum(sorted(cost.checkpoint for cost in costs)[-jobs:])
    sizes = list({name: size for cost in costs for name, size in cost.downloads.items()}.values())
    downloads = [f"{sum(sizes) / GIB:.2f} GiB of models"] if any(sizes) else []
    downloads += [f"{sizes.count(0)} data files"] if 0 in sizes else []
    return {
        "to do": len(costs),
        "hours": f"{sum(cost.seconds for cost in costs) / 3600:,.2f}",
        "memory": f"{memory / GIB:,.1f} GiB",
        "disk": f"{disk / GIB:,.1f} GiB",
        "downloads": ", ".join(downloads) or "none",
    }


def _listing(runs: Sequence[Run], costs: dict[Run, Estimate]) -> Iterator[str]:
    """Each run by its labels, and by the settings that differ among these runs."""
    dumps = [run.settings.model_dump(exclude=_IN_LABELS) for run in runs]
    for run, values in zip(runs, dumps, strict=True):
        values["sources"] = "+".join(run.labels.get("sources", ()))
        values["source_size"] = run.labels.get("source_size")
    varied = [key for key in dumps[0] if len({str(values[key]) for values in dumps}) > 1]
    for run, values in zip(runs, dumps, strict=True):
        words = [str(run.labels[key]) for key in SELECTORS if key in run.labels]
        words += [f"{key}={values[key]}" for key in varied if not (run.waits_for and key == "learning_rate")]
        words += ["(the winner of tuning)"] if run.waits_for else [run.labels.get("parameters", "")]
        words += [part for part in run.labels.get("variant", "").split(", ") if part.partition("=")[0] in _IN_LABELS]
        time = f"{costs[run].seconds / 60:,.1f} min" if run in costs else "finished"
        yield f"{time:>14}  {' '.join(filter(None, words))}"
