"""Sources for a notebook that was given none."""

from tta_lib.data import demo
from tta_lib.disk import cache_dir
from tta_lib.experiments.runs.training import SourceTraining

RECIPE = {
    "backbone": "google/bert_uncased_L-2_H-128_A-2", "train_size": 1200, "epochs": 1, "batch_size": 16,
    "learning_rate": 1e-3, "warmup": 0.1, "trainable": "encoder", "dropout": False, "dev_size": 200,
    "engine": "batched",
}  # fmt: skip


def demo_sources(count: int = 3) -> list[str]:
    """The folders of a few models trained on the generated corpus, without `demo-letters`. They are cached."""
    folders = []
    for domain in [domain for domain in demo.DOMAINS if domain != "demo-letters"][:count]:
        run = SourceTraining.parse({**RECIPE, "train": f"{domain}:train", "dev": f"{domain}:dev"})
        run = run.placed(cache_dir() / "demo" / "runs", f"source-tiny-{domain}")
        run.execute()
        folders.append(str(run.folder / "model"))
    return folders
