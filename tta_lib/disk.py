"""Files that appear whole or not at all, and carry a format version."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tta_lib.errors import InputError, RunError

FORMAT = 2
PathLike = str | os.PathLike[str]


def cache_dir() -> Path:
    """Where downloads and the sources' cached answers live."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tta_lib"
    return Path(os.environ.get("TTA_CACHE") or default)


def shipped(name: str, in_checkout: str) -> Path:
    """A folder that the wheel carries inside the package, and a checkout beside it."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / in_checkout


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or a folder, which takes the name `path` if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if scratch.is_file():
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
        os.replace(scratch, path)
    except OSError as error:
        raise RunError(f"Could not write {path}: {error.strerror or error}.") from error
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        elif scratch.exists():
            scratch.unlink()


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with written_aside(path) as scratch:
        scratch.write_text(json.dumps({"format": FORMAT, **content}, indent=1) + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. Restore it from a copy.") from error
    check_format(content.get("format") if isinstance(content, dict) else None, path)
    return content


def inert_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell, also after it is saved in another format."""
    return "'" + text if re.match(r"[\t\r\n]|\s*[=+\-@＝＋－＠]", text) else text


def check_format(version: object, path: Path) -> None:
    if not isinstance(version, int):
        raise InputError(f"{path} has no format version, so tta_lib did not write it or it is damaged.")
    if version > FORMAT:
        raise InputError(f"{path} has the newer format {version}; this tta_lib reads format {FORMAT}. Upgrade it.")
