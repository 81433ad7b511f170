"""Executing one run's notebook."""

import os
from typing import IO

from tta_lib.errors import RunError
from tta_lib.experiments.runs.base import RunSettings
from tta_lib.kernel import Kernel as Kernel


def execute(settings: RunSettings, kernel: Kernel, progress: IO[str] | None = None) -> None:
    """One run, through its notebook."""
    if settings.finished():
        return
    # Papermill writes its copy before the run can look at the folder, so it must not land on another run's.
    scratch = settings.folder / f".notebook-{os.getpid()}.ipynb"
    copy = settings.folder / "notebook.ipynb"
    try:
        kernel.execute(settings.NOTEBOOK, scratch, settings.model_dump(mode="json"), progress)
    except RunError as error:
        raise RunError(str(error).replace(str(scratch), str(copy))) from error
    finally:
        if scratch.exists():
            scratch.replace(copy)
    if not settings.finished():
        raise RunError("The notebook ended without a summary.json.")
