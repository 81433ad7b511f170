"""The built-in profiles, each a study file in `profiles/`, and the plan of any file."""

from pathlib import Path

from tta_lib.disk import shipped
from tta_lib.experiments.plans.grid_file import plan_grid
from tta_lib.experiments.plans.plan import Plan
from tta_lib.experiments.plans.studies import plan_profile
from tta_lib.experiments.plans.study_file import read_study
from tta_lib.experiments.plans.yaml_file import YamlFile

TINY = "google/bert_uncased_L-2_H-128_A-2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PROFILES = {path.stem: path for path in sorted(shipped("profiles", "profiles").glob("*.yaml"))}


def plan_file(path: Path, out: Path, data_dir: str = "") -> Plan:
    """A file with `settings` or a `grid` at its top is one study, without domains."""
    content = YamlFile(path).content
    if isinstance(content, dict) and content.keys() & {"settings", "grid"}:
        plan = plan_grid(path, out, data_dir)
    else:
        plan = plan_profile(read_study(path), out, data_dir, path.stem)
    plan.file = None if path in PROFILES.values() else path
    return plan
