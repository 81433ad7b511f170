"""Hugging Face checkpoints, loaded as float32 and without running their code."""

import hashlib
import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from http import HTTPStatus
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import get_session, hf_hub_url, try_to_load_from_cache

from tta_lib.errors import InputError
from tta_lib.models.devices import seeded

TOKENIZER_FILES = ("tokenizer*", "vocab*", "merges.txt", "*.model", "special_tokens_map.json", "added_tokens.json")
_NEEDED_FILES = (("*.safetensors", "*.bin"), ("tokenizer.json", "vocab*", "*.model"))  # one of each
_ADAPTER = "adapter_config.json"
_HUB_SECONDS = 5
_PROBE = "the ferry to Delft"
_tokenizers: dict[str, Any] = {}


@contextmanager
def quiet() -> Iterator[None]:
    """Silence transformers' progress bars and load reports: what matters in them is checked here."""
    from transformers.utils import logging as hub_logging

    level, bars = hub_logging.get_verbosity(), hub_logging.is_progress_bar_enabled()
    hub_logging.set_verbosity(logging.ERROR)
    hook = hub_logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True}))
    try:
        yield
    finally:
        hub_logging.set_verbosity(level)
        hub_logging.set_tqdm_hook(hook if bars else None)


def require_folder(name: str) -> None:
    """Unless the name could be one on the hub."""
    path = Path(name).expanduser()
    if not path.is_dir() and (path.is_absolute() or name.startswith(".") or name.count("/") > 1):
        raise InputError(f"The model folder {name} does not exist.")


def _address(name: str) -> tuple[str, str]:
    """The folder or repository of a folder, a name, or `name@revision`, and the revision."""
    repository, _, revision = (name, "", "") if Path(name).is_dir() else name.partition("@")
    return repository, revision or "main"


def snapshot_of(name: str) -> Path | None:
    """For a model on the hub, its folder in the cache, which is named by its commit."""
    repository, revision = _address(name)
    for file in () if Path(name).is_dir() else ("config.json", _ADAPTER):
        if isinstance(path := try_to_load_from_cache(repository, file, revision=revision), str):
            return Path(path).parent
    return None


def _on_hub(name: str) -> dict[str, Any]:
    """transformers' arguments. While the hub is down they name the cached folder, as every file would be retried."""
    (repository, revision), cached = _address(name), snapshot_of(name)
    whole = cached and all(any(file for kind in kinds for file in cached.glob(kind)) for kinds in _NEEDED_FILES)
    if whole and not _hub_answers(hf_hub_url(repository, "config.json"), minute=time.monotonic() // 60):
        repository = str(cached)
    return {"pretrained_model_name_or_path": repository, "revision": revision}


@lru_cache
def _hub_answers(url: str, minute: float) -> bool:
    try:
        status = get_session().head(url, timeout=_HUB_SECONDS).status_code
    except Exception:  # each release of the hub client has its own kinds
        return False
    return status < 500 and status != HTTPStatus.TOO_MANY_REQUESTS


def _stated(name: str, file: str) -> dict[str, Any]:
    """One of a checkpoint's JSON files, or nothing."""
    from transformers.utils import cached_file

    repository, revision = _on_hub(name).values()
    path = cached_file(repository, file, revision=revision, _raise_exceptions_for_missing_entries=False)
    return json.loads(Path(path).read_bytes()) if path else {}


def load_model(name: str, auto_class: str, seed: int, **options: Any) -> tuple[Any, list[str]]:
    """The model, and the names of the head's weights that the checkpoint lacked, which `seed` initialises."""
    import transformers

    require_folder(name)
    try:
        with quiet(), seeded(seed, torch.device("cpu")):
            base = _stated(name, _ADAPTER).get("base_model_name_or_path")
            # Float32 whatever was stored: AdamW turns half-precision weights non-finite in one step.
            model, report = getattr(transformers, auto_class).from_pretrained(
                **_on_hub(base or name),
                dtype=torch.float32,
                trust_remote_code=False,
                weights_only=True,
                output_loading_info=True,
                **options,
            )
            missing = sorted(report["missing_keys"])
            if base:
                model, missing = _with_adapter(model, name, missing)
    except Exception as error:  # the hub client, safetensors and torch each raise their own kinds
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Could not load the model {name!r} from a folder or the hub: {reason}") from error
    if lost := [key for key in missing if key.startswith(f"{model.base_model_prefix}.") and ".pooler." not in key]:
        problem = f"{len(lost)} of the encoder's weights are not in {name}, such as {lost[0]}, and would be random."
        if others := sorted(report["unexpected_keys"]):
            problem += f" It has {others[0]} instead: save the model itself, not a wrapper around it."
        raise InputError(problem)
    return model.eval(), missing


def _with_adapter(model: Any, name: str, missing: list[str]) -> tuple[Any, list[str]]:
    """Merged into the weights, so that both engines run it and an export holds it."""
    if not find_spec("peft"):
        raise InputError("it is a LoRA adapter, which needs `pip install peft`")
    from peft import PeftModel

    repository, revision = _on_hub(name).values()
    adapted = PeftModel.from_pretrained(model, repository, revision=revision)
    saved = adapted.peft_config["default"].modules_to_save or ()
    merged = adapted.merge_and_unload()
    return merged, [key for key in missing if not set(key.split(".")) & set(saved)]


def load_tokenizer(name: str, config: Any) -> Any:
    """One shared object for all checkpoints whose tokenizer files are the same."""
    from transformers import AutoTokenizer

    folder = Path(name) if Path(name).is_dir() else None
    files = sorted(file for pattern in TOKENIZER_FILES for file in folder.glob(pattern)) if folder else []
    own = files if folder else _stated(name, "tokenizer_config.json")
    if not own and (base := _stated(name, _ADAPTER).get("base_model_name_or_path")):
        return load_tokenizer(base, config)
    if folder and not files:
        raise InputError(f"The folder {name} has no tokenizer files. Save the tokenizer there too.")
    key = hashlib.sha256(b"".join(file.read_bytes() for file in files) or name.encode()).hexdigest() + config.model_type
    if key not in _tokenizers:
        load = partial(AutoTokenizer.from_pretrained, **_on_hub(name), trust_remote_code=False)
        try:
            with quiet():
                tokenizer = load()
                lowers = getattr(tokenizer, "do_lower_case", False) and _is_cased(tokenizer)
                if lowers and "do_lower_case" not in _stated(name, "tokenizer_config.json"):
                    tokenizer = load(do_lower_case=False)
        except Exception as error:
            raise InputError(f"Could not load the tokenizer of {name!r}: {error}") from error
        _check_tokenizer(tokenizer, name)
        _tokenizers[key] = tokenizer
    return _tokenizers[key]


def _check_tokenizer(tokenizer: Any, name: str) -> None:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"The tokenizer of {name!r} gives no character offsets; it needs a tokenizer.json.")
    if len(set(tokenizer.get_vocab()) - {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab(), "▁"}) == 0:
        raise InputError(f"{name} has no vocabulary, so every word would be unknown. Save the whole tokenizer there.")
    offsets = tokenizer(_PROBE, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
    kept = "".join(c for at, c in enumerate(_PROBE) if c == " " or any(start <= at < end for start, end in offsets))
    if kept != _PROBE:
        raise InputError(
            f"The tokenizer of {name} gives wrong character offsets: {_PROBE!r} comes out as {kept!r}, so answers "
            "would lose letters. Look at `add_prefix_space` and `trim_offsets` in its tokenizer.json."
        )


def _is_cased(tokenizer: Any) -> bool:
    """A bare vocab.txt is lower-cased by default, even where its words have capitals, as SpanBERT's do."""
    return any(token.isascii() and token.isalpha() and not token.islower() for token in tokenizer.get_vocab())


def position_offset(model: Any) -> int:
    """RoBERTa's family counts positions from just after its padding index."""
    positions = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(positions, "padding_idx", None)
    return 0 if padding is None else padding + 1


def max_tokens(model: Any) -> int:
    limit = getattr(model.config, "max_position_embeddings", None) or -1
    return limit - position_offset(model) if limit > 0 else 512
