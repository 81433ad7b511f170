"""Results folders whose right answers are known."""

import numpy as np
import pandas as pd

from tta_lib import Results
from tta_lib.disk import write_json
from tta_lib.report.reading.csv_files import write_table

USUAL = {"study": "main", "backbone": "b", "status": "finished", "protocol": "deployed", "user": "index", "sources": 2}
USUAL |= {"noise_rate": 0, "stream_length": 64, "dev_size": 4, "best_source_f1": 5, "learning_rate": 1e-5}


def written(folder, *runs, **tables):
    """From `(method, target, seed, each question's F1, other columns)`. The runs are called r0, r1 and so on."""
    write_json(folder / "results.json", {"name": "generated", "caveat": "Generated."})
    rows = [
        USUAL | {"run": f"r{n}", "method": method, "target": target, "seed": seed, "f1": np.mean(scores)} | dict(*other)
        for n, (method, target, seed, scores, *other) in enumerate(runs)
    ]
    if rows:
        tables["runs"] = rows
        tables["questions"] = pd.DataFrame([run[3] for run in runs]).assign(run=[row["run"] for row in rows])
    for name, table in tables.items():
        write_table(folder, name, pd.DataFrame(table))
    return folder


def loaded(folder, *runs, **tables):
    return Results.load(written(folder, *runs, **tables))


def run(method, f1, seed=0, target="x", **columns):
    return method, target, seed, [f1, f1], columns
