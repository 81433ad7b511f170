"""Creating a session's folder, or checking an existing one before anything in it changes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from filelock import BaseFileLock

from tta_lib.disk import PathLike, claim, require_own, write_json
from tta_lib.errors import InputError
from tta_lib.models.reader import Reader
from tta_lib.models.settings import ModelSettings
from tta_lib.online.methods.definition import Method
from tta_lib.online.methods.table import BUILT_IN, built_in
from tta_lib.online.pool import Pool, Source
from tta_lib.online.settings import SessionSettings
from tta_lib.online.store import run_folder
from tta_lib.online.store.journal import Event, Journal
from tta_lib.online.store.ledger import until_verdict


@dataclass
class Opened:
    folder: Path
    settings: SessionSettings
    method: Method
    pool: Pool
    journal: Journal
    lock: BaseFileLock | None
    new_config: dict[str, Any] | None
    sides_seed: int | None = None
    """Where a rewind changed the seed: the first one, by which sheets already out were shuffled."""

    def begin(self) -> None:
        """Write a new session's first files. `config.json` comes last, and makes the folder a session."""
        if self.new_config:
            claim(self.folder, "events.jsonl")
            self.journal.path.touch()
            run_folder.create(self.folder, self.new_config, self.settings)


@contextmanager
def opened(
    path: PathLike,
    sources: Sequence[Source] | None,
    method: str | Method | None,
    given: Mapping[str, Any],
    read_only: bool,
    verdicts: int | None,
    experiment: Mapping[str, Any] | None,
) -> Iterator[tuple[Opened, list[Event]]]:
    """The parts of a session and its events so far. If the block fails, the lock is released."""
    folder = Path(path).expanduser().absolute()
    read_only = read_only or verdicts is not None
    if (
        not (folder / "config.json").exists()
        and (read_only or sources is None)
        and not run_folder.stored_config(folder)
    ):
        raise InputError(f"{folder} holds no session. To start one, pass sources=[...].")
    _resolve(folder, run_folder.stored_config(folder), method, given)  # mistakes show before a folder is made
    if not (folder / "config.json").exists():
        require_own(folder, "env.json", "events.jsonl", "checkpoint.safetensors")
    lock = None if read_only else run_folder.lock(folder)
    try:
        config = run_folder.stored_config(folder)
        chosen, settings = _resolve(folder, config, method, given)
        journal, events = Journal(folder, settings.fsync), []
        if config:
            if experiment is not None:
                run_folder.require_same(folder, config.get("experiment") or {}, experiment)
            if not journal.path.exists():
                raise InputError(f"{journal.path} is missing. Restore it from a copy.")
            events = until_verdict(journal.read(), verdicts)
        stored = [*config["sources"], *(e["source"] for e in events if e["event"] == "source")] if config else []
        pool = Pool(_located(stored, config, sources) if config else cast(Any, sources), settings.part(ModelSettings))
        if config:
            pool.require_unchanged(stored)
            if lock:
                _remember_moves(folder, config, stored, pool)
        if chosen.combine == "weights":
            pool.merge()
        new = {
            "method": chosen.name,
            "settings": settings.model_dump(),
            "sources": pool.described,
            "experiment": experiment,
        }
        yield (
            Opened(
                folder, settings, chosen, pool, journal, lock, None if config else new, (config or {}).get("sides_seed")
            ),
            events,
        )
    except BaseException:
        if lock:
            lock.release()
        raise


def _located(stored: list[dict[str, str]], config: Mapping[str, Any], given: Sequence[Source] | None) -> Any:
    """Where to load each source from. One on the hub is loaded at its stored commit, wherever its branch has gone."""
    known = [
        config.get("moved", {}).get(each["fingerprint"]) or "@".join(filter(None, [each["name"], each.get("revision")]))
        for each in stored
    ]
    if given is None or not isinstance(given, list | tuple):
        return known if given is None else given
    pinned = [place if place.startswith(f"{source}@") else source for source, place in zip(given, known, strict=False)]
    # Sources that joined later need not be named again.
    return [*pinned, *given[len(known) :], *(known[len(given) :] if len(given) >= len(config["sources"]) else ())]


def _remember_moves(folder: Path, config: dict[str, Any], stored: list[dict[str, str]], pool: Pool) -> None:
    now = [
        source if "revision" in each else each["name"]
        for source, each in zip(pool.sources, pool.described, strict=True)
    ]
    moved = {
        each["fingerprint"]: place
        for each, source, place, before in zip(stored, pool.sources, now, _located(stored, config, None), strict=True)
        if place != before and not isinstance(source, Reader)
    }
    if moved:
        write_json(folder / "config.json", config | {"moved": config.get("moved", {}) | moved})


def _resolve(
    folder: Path, config: dict[str, Any] | None, method: str | Method | None, given: Mapping[str, Any]
) -> tuple[Method, SessionSettings]:
    if config and not {"method", "sources"} <= set(config):
        raise InputError(f"{folder} holds a run that is not a feedback session.")
    if method is None and config and config["method"] not in BUILT_IN:
        raise InputError(f"{folder} uses your own method {config['method']!r}. Pass that Method as method=.")
    chosen = method if isinstance(method, Method) else built_in(method or (config["method"] if config else "co-ucb"))
    if chosen.uses_labels:
        raise InputError(f"{chosen.name} learns from gold answers, which never enter a session. Use `tta adapt`.")
    SessionSettings.parse(dict.fromkeys(given))  # a misspelt name is refused even with the value None
    given = {name: value for name, value in given.items() if value is not None}
    if not config:
        return _with_parameters(chosen, SessionSettings.parse({**chosen.defaults, **given}))
    stored = {name: value for name, value in config["settings"].items() if name != "device"}
    chosen, settings = _with_parameters(chosen, SessionSettings.parse({**stored, **given}))
    then = _with_parameters(chosen, SessionSettings.parse(stored))[1] if chosen.name == config["method"] else settings
    before = {"method": config["method"], **then.model_dump(exclude=set(settings.INCIDENTAL))}
    run_folder.require_same(
        folder, before, {"method": chosen.name, **settings.model_dump(exclude=set(settings.INCIDENTAL))}
    )
    return chosen, settings


def _with_parameters(method: Method, settings: SessionSettings) -> tuple[Method, SessionSettings]:
    changed = method.changed_parameters(settings.method_parameters)
    return method.with_parameters(changed), settings.model_copy(update={"method_parameters": changed})
