"""What every kind of run shares: its settings, its name and its summary."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt
from tqdm import tqdm

from tta_lib.data.catalogue import file_and_part, load_data
from tta_lib.data.example import Example
from tta_lib.data.load import is_local
from tta_lib.data.splits import crop, sample
from tta_lib.disk import read_json, write_json
from tta_lib.errors import InputError
from tta_lib.experiments.runs.inputs import is_planned_source, model_hash, portable
from tta_lib.experiments.runs.memory import watched_memory
from tta_lib.models.loading import require_folder
from tta_lib.models.settings import ModelSettings
from tta_lib.online.store import run_folder
from tta_lib.seeding import digest
from tta_lib.settings import injected, notebook_parameters


class RunSettings(ModelSettings):
    INCIDENTAL: ClassVar[frozenset[str]] = ModelSettings.INCIDENTAL | {"out", "data_dir"}
    NOTEBOOK: ClassVar[str]
    INPUTS: ClassVar[tuple[str, ...]]
    """Settings that may name a file or a model folder."""

    abstain: bool | Literal["auto"] = False
    """Allow "no answer". With `auto`, each source that was trained to may give it."""
    answer_tokens: PositiveInt | Literal["auto"] = 30
    """The longest answer. With `auto`, it grows to fit an answer that the judge gives."""
    out: str = ""
    """The run folder."""
    data_dir: str = ""
    """A folder that holds the named data sets' files, instead of downloading them."""
    columns: tuple[str, ...] = ()
    """`field=NAME` for each column with an unusual name. In a YAML file, also `{field: NAME}`."""
    encoding: str = ""
    """The files' encoding, if it is guessed wrongly."""
    no_answer: str = ""
    """The answer text that stands for "no answer" in the files."""
    answerable_only: bool = False
    """Leave out the questions that have no answer in their passage."""
    passage_words: int = Field(default=0, ge=0)
    """Cut passages to this many words around the answer, to save time. 0 leaves them whole."""

    @property
    def folder(self) -> Path:
        if not self.out:
            raise InputError("The setting 'out', the run folder, is required.")
        return Path(self.out).expanduser()

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        for name in set(self.INPUTS) & set(identity):
            value = identity[name]
            identity[name] = [portable(item) for item in value] if isinstance(value, list) else portable(value)
        return identity

    def hash(self) -> str:
        return digest(type(self).__name__, self.identity())[:10]

    def placed(self, parent: Path, stem: str) -> Self:
        """The same run in a folder of `parent`, named by `stem` and a hash of the scientific settings."""
        name = "".join(c if c.isalnum() or c in "-_" else "_" for c in stem)[:120] + f"-{self.hash()}"
        return self.model_copy(update={"out": str(parent / name)})

    def load(self, spec: str) -> list[Example]:
        examples = load_data(spec, self.data_dir, column_mapping(self.columns), self.encoding, self.no_answer)
        return [example for example in examples if not (self.answerable_only and example.unanswerable)]

    def data_specs(self) -> list[str]:
        values = [getattr(self, name) for name in self.INPUTS if name not in ("backbone", "sources", "method")]
        return [spec for value in values for spec in ([value] if isinstance(value, str) else value) if spec]

    def models(self) -> list[str]:
        return [*getattr(self, "sources", ()), *filter(None, [getattr(self, "backbone", "")])]

    def require_files(self) -> None:
        """A file counts in a run's name by its content, so a run whose file is gone would look like a new one."""
        for spec in self.data_specs():
            if is_local(str(path := file_and_part(spec)[0])) and not path.exists():
                raise InputError(f"{path}: no such file or directory.")
        for model in self.models():
            if not is_planned_source(model):
                require_folder(model)

    def _model_files(self) -> list[str]:
        """A hash of each model folder that is there. A run's name leaves out tokenizers, and sources' own weights."""
        folders = [Path(model).expanduser() for model in self.models()]
        return [model_hash(folder) if (folder / "config.json").is_file() else "" for folder in folders]

    def check_inputs(self) -> None:
        """Read the data once, so that a wrong file is named before a kernel starts."""
        if not self.finished():
            for spec in self.data_specs():
                self.load(spec)

    def draw(self, examples: list[Example], size: int, seed: int, purpose: str) -> list[Example]:
        return [crop(example, self.passage_words) for example in sample(examples, size, seed, purpose)]

    def execute(self) -> dict[str, Any]:
        """Do the run, or resume it, or just read its summary if it is finished."""
        if self.finished():
            return read_json(self.folder / "summary.json")
        started, processor = time.perf_counter(), time.process_time()
        with watched_memory() as memory, _logged_warnings() as warnings:
            summary = self._execute()
        seconds = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - processor}
        cost = {**{name: round(value, 2) for name, value in seconds.items()}, **memory}
        described = {"kind": type(self).__name__, "identity": self.identity(), "settings": self.model_dump(mode="json")}
        described |= {"model_files": self._model_files(), "warnings": list(dict.fromkeys(warnings))}
        write_json(self.folder / "summary.json", {**described, **cost, **summary})
        self._tidy()
        return read_json(self.folder / "summary.json")

    def finished(self) -> bool:
        """Only `summary.json` says so: a notebook whose kernel died still looks complete."""
        path = self.folder / "summary.json"
        if path.exists():
            summary = read_json(path)
            run_folder.require_same(self.folder, summary.get("identity", {}), self.identity())
            for model, then, now in zip(
                self.models(), summary.get("model_files", ()), self._model_files(), strict=False
            ):
                if then and now and then != now:
                    raise InputError(
                        f"The files of {model} have changed since the run in {self.folder}. Remove that folder to run "
                        "it again, or choose another --out."
                    )
        return path.exists()

    @contextmanager
    def claimed(self, **fingerprints: str) -> Iterator[None]:
        """Hold the folder of a run that has no `Session` to do so."""
        config = {"settings": self.model_dump(mode="json"), "experiment": self.identity() | fingerprints}
        with run_folder.lock(self.folder):
            if stored := run_folder.stored_config(self.folder):
                run_folder.require_same(self.folder, stored.get("experiment", {}), config["experiment"])
            else:
                run_folder.create(self.folder, config, self)
            yield

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        """The settings in a notebook's parameters cell, and in the one that papermill injects after it."""
        return cls.parse(notebook_parameters(namespace, cls.model_fields))._in_a_free_folder(namespace)

    def _in_a_free_folder(self, namespace: Mapping[str, Any]) -> Self:
        """After a parameter has changed, the run goes beside the earlier one. Papermill's `out` is binding."""
        stored = run_folder.stored_config(self.folder) if "out" not in injected(namespace) else None
        held = {k: v for k, v in (stored.get("experiment") or {}).items() if "fingerprint" not in k} if stored else None
        beside = {"out": f"{self.folder}-{self.hash()}"}
        return self if held in (None, self.identity()) else self.model_copy(update=beside)

    def runs_so_far(self) -> list[Path]:
        """The finished runs in this folder and in those that a notebook put beside it."""
        stem = self.folder.name.removesuffix(f"-{self.hash()}")
        alike = re.compile(rf"{re.escape(stem)}(-[0-9a-f]{{10}})?")
        found = [path.parent for path in self.folder.parent.glob("*/summary.json") if alike.fullmatch(path.parent.name)]
        return sorted(found, key=lambda folder: (folder / "summary.json").stat().st_mtime)

    def _execute(self) -> dict[str, Any]:
        raise NotImplementedError

    def _tidy(self) -> None:
        for checkpoint in self.folder.rglob("checkpoint.safetensors"):
            checkpoint.unlink()


def column_mapping(pairs: tuple[str, ...] | list[str]) -> Mapping[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise InputError(f"Map a column as field=NAME, such as context=Body, not {pair!r}.")
    return dict(pair.split("=", 1) for pair in pairs)


@contextmanager
def progress_bar(description: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    # A notebook shows standard error in red, and a bar that erases itself leaves the red behind.
    in_notebook = "ipykernel" in sys.modules
    where = sys.stdout if in_notebook else sys.stderr
    with tqdm(desc=description, unit=unit, mininterval=2, leave=in_notebook, file=where, delay=1) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


@contextmanager
def _logged_warnings() -> Iterator[list[str]]:
    """A run's warnings go into its summary too, as nobody watches the kernels of a sweep."""
    seen: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        seen.append(record.getMessage())
        return True

    logging.getLogger("tta_lib").addFilter(note)
    try:
        yield seen
    finally:
        logging.getLogger("tta_lib").removeFilter(note)
