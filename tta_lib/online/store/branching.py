"""Copying a session up to an earlier verdict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tta_lib.disk import PathLike, write_json, written_aside
from tta_lib.errors import InputError
from tta_lib.online.settings import SessionSettings
from tta_lib.online.store.journal import NAME, Journal
from tta_lib.online.store.ledger import until_verdict
from tta_lib.online.store.run_folder import stored_config


def branch(source: PathLike, to: PathLike, verdicts: int | None, settings: Mapping[str, Any]) -> None:
    """Copy a session's journal up to a verdict into a new folder, with changed settings if any are given."""
    source, to = Path(source).expanduser(), Path(to).expanduser().absolute()
    config = stored_config(source)
    if not config or not (source / NAME).exists():
        raise InputError(f"{source} holds no session.")
    if to.exists() and (not to.is_dir() or any(to.iterdir())):
        raise InputError(f"{to} exists and is not empty. Choose another folder.")
    changed = SessionSettings.parse({**config["settings"], **settings})
    events = until_verdict(Journal(source).read(), verdicts)
    with written_aside(to) as scratch:
        scratch.mkdir()
        with (source / NAME).open("rb") as lines:
            (scratch / NAME).write_bytes(b"".join(line for line, _ in zip(lines, events, strict=False)))
        (scratch / "env.json").write_bytes((source / "env.json").read_bytes())
        write_json(scratch / "config.json", {**config, "settings": changed.model_dump(), "experiment": None})
