"""Executing notebooks through papermill, in a kernel of the current interpreter."""

import io
import json
import logging
import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Self

import papermill
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError

from tta_lib.disk import shipped
from tta_lib.errors import RunError

_OURS = ("InputError", "RunError")
_RESET = "get_ipython().reset(new_session=True); __import__('gc').collect()"


def notebook_path(notebook: str | Path) -> Path:
    """A name is one of the kit's notebooks. A `Path` is any."""
    return notebook if isinstance(notebook, Path) else shipped("notebooks", "notebooks") / notebook


def _literal(path: Path) -> str:
    """Papermill takes a path for a format string."""
    return str(path.absolute()).replace("{", "{{").replace("}", "}}")


class _ThisInterpreter(KernelSpecManager):
    """Ignores the kernels that the user has installed, which may belong to another environment."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", "--HistoryManager.enabled=False"]
        return KernelSpec(argv=argv, language="python", display_name="Python 3")


class Kernel:
    """Runs notebook after notebook, each in a cleared namespace: importing torch takes longer than a small run."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = {**os.environ, **(environment or {})}
        self._manager: Any = None
        self._killed = False
        self._scratch = tempfile.TemporaryDirectory(prefix="tta-")

    def execute(
        self, notebook: str | Path, copy: Path, parameters: Mapping[str, Any], progress: IO[str] | None = None
    ) -> None:
        """Save the executed notebook as `copy`. What it prints goes to `progress`."""
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise RunError(f"Could not write to {copy.parent}: {error.strerror}.") from error
        logging.getLogger("papermill").setLevel(logging.ERROR)
        self._prepare()
        try:
            papermill.execute_notebook(
                _literal(notebook_path(notebook)),
                _literal(copy),
                json.loads(json.dumps(parameters)),
                kernel_name="python3",
                km=self._manager,
                engine_name="tta",
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=progress or io.StringIO(),
            )
        except papermill.PapermillExecutionError as error:
            if error.ename in _OURS:
                raise RunError(error.evalue) from error
            self.stop()
            raise RunError(f"{error.ename}: {error.evalue[:300]} (see {copy})") from error
        except KeyboardInterrupt:
            logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # or the abandoned cell's task prints a traceback
            raise
        except (DeadKernelError, RuntimeError, TimeoutError) as error:
            self.stop()
            raise RunError(f"The kernel died, perhaps for lack of memory ({error}).") from error

    def _prepare(self) -> None:
        if self._killed:
            raise RunError("Interrupted.")
        if self._manager and run_sync(self._manager.is_alive)():
            return
        self.stop()
        # Unix sockets cannot collide as ports do when kernels start together, and no other user can reach them.
        address = {} if os.name == "nt" else {"transport": "ipc", "ip": os.path.join(self._scratch.name, "kernel")}
        self._manager = AsyncKernelManager(kernel_spec_manager=_ThisInterpreter(), **address)
        with open(os.path.join(self._scratch.name, "log"), "ab") as log:
            run_sync(self._manager.start_kernel)(env=self._environment, stdout=log, stderr=log)

    def kill(self) -> None:
        """End the kernel at once, from any thread."""
        self._killed = True
        with suppress(AttributeError, OSError):
            self._manager.provisioner.process.kill()

    def stop(self) -> None:
        if self._manager:
            with suppress(RuntimeError, OSError):
                run_sync(self._manager.shutdown_kernel)(now=True)
        self._manager = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._scratch.cleanup()


class _Engine(papermill.engines.NBClientEngine):
    """Papermill's own engine, which also clears the kernel first and closes its sockets afterwards."""

    @classmethod
    def execute_managed_notebook(cls, nb_man: Any, kernel_name: str, **options: Any) -> Any:
        client = papermill.clientwrap.PapermillNotebookClient(
            nb_man,
            km=options["km"],
            kernel_name=kernel_name,
            stdout_file=options["stderr_file"],
            stderr_file=options["stderr_file"],
            startup_timeout=120,
        )
        client.kc = options["km"].client()
        client.kc.start_channels()
        try:
            run_sync(client.kc.wait_for_ready)(timeout=120)
            run_sync(client.kc.execute_interactive)(_RESET, silent=True, store_history=False)
            return client.execute()
        finally:
            client.kc.stop_channels()


papermill.engines.papermill_engines.register("tta", _Engine)
