"""Copying a session up to an earlier verdict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tta_lib.disk import PathLike, write_json, written_aside
from tta_lib.errors import InputError
from tta_lib.online.settings import PROTOCOLS, SessionSettings
from tta_lib.online.store.journal import NAME, Journal
from tta_lib.online.store.ledger import until_verdict
from tta_lib.online.store.run_folder import stored_config


def branch(source: PathLike, to: PathLike, verdicts: int | None, settings: Mapping[str, Any]) -> int:
    """Copy a session's journal up to a verdict into a new folder, with changed settings if any are given.

    Returns how many sources the copy has.
    """
    source, to = Path(source).expanduser(), Path(to).expanduser().absolute()
    config = stored_config(source)
    if not config or not (source / NAME).exists():
        raise InputError(f"{source} holds no session.")
    if to.exists() and (not to.is_dir() or any(to.iterdir())):
        raise InputError(f"{to} exists and is not empty. Choose another folder.")
    before, kept = SessionSettings.parse(config["settings"]), dict(config["settings"])
    if settings.get("protocol") not in (None, before.protocol):  # its preset takes the place of the old one's
        kept = {name: value for name, value in kept.items() if not any(name in preset for preset in PROTOCOLS.values())}
    changed = SessionSettings.parse({**kept, **settings})
    events = until_verdict(Journal(source).read(), verdicts)
    on_windows = any(query["window"] is not None for event in events for query in event.get("queries", ()))
    for name in ("window_tokens", "window_step", "question_tokens", "passage_first") if on_windows else ():
        if getattr(changed, name) != getattr(before, name):
            raise InputError(f"The verdicts in {source} are on single windows, so {name} cannot change.")
    with written_aside(to) as scratch:
        scratch.mkdir()
        with (source / NAME).open("rb") as lines:
            (scratch / NAME).write_bytes(b"".join(line for line, _ in zip(lines, events, strict=False)))
        (scratch / "env.json").write_bytes((source / "env.json").read_bytes())
        write_json(
            scratch / "config.json",
            {"sides_seed": before.seed, **config, "settings": changed.model_dump(), "experiment": None},
        )
    return len(config["sources"]) + sum(event["event"] == "source" for event in events)
