"""The built-in profiles. Each is a study file in `profiles/`."""

from tta_lib.disk import shipped
from tta_lib.experiments.plans.design import Backbone, Profile  # noqa: F401 (released here)
from tta_lib.experiments.plans.study_file import read_study

TINY = "google/bert_uncased_L-2_H-128_A-2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PROFILES = {path.stem: read_study(path) for path in sorted(shipped("profiles", "profiles").glob("*.yaml"))}
DEMO, SMALL, PAPER = (PROFILES[name] for name in ("demo", "small", "paper"))
