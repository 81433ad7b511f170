"""Hugging Face checkpoints, loaded as float32 and without running their code."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from tta_lib.errors import InputError
from tta_lib.models.devices import seeded

TOKENIZER_FILES = ("tokenizer*", "vocab*", "merges.txt", "*.model", "special_tokens_map.json", "added_tokens.json")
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


def load_model(name: str, auto_class: str, seed: int, **options: Any) -> tuple[Any, list[str]]:
    """The model, and the names of the weights that the checkpoint lacked, which `seed` initialises."""
    import transformers

    require_folder(name)
    try:
        with quiet(), seeded(seed, torch.device("cpu")):
            # Float32 whatever was stored: AdamW turns half-precision weights non-finite in one step.
            model, report = getattr(transformers, auto_class).from_pretrained(
                name,
                dtype=torch.float32,
                trust_remote_code=False,
                weights_only=True,
                output_loading_info=True,
                **options,
            )
    except Exception as error:  # the hub client, safetensors and torch each raise their own kinds
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Could not load the model {name!r} from a folder or the hub: {reason}") from error
    return model.eval(), sorted(report["missing_keys"])


def load_tokenizer(name: str, config: Any) -> Any:
    """One shared object for all checkpoints whose tokenizer files are the same."""
    from transformers import AutoTokenizer
    from transformers.utils import cached_file

    folder = Path(name) if Path(name).is_dir() else None
    files = sorted(file for pattern in TOKENIZER_FILES for file in folder.glob(pattern)) if folder else []
    if folder and not files:
        raise InputError(f"The folder {name} has no tokenizer files. Save the tokenizer there too.")
    key = hashlib.sha256(b"".join(file.read_bytes() for file in files) or name.encode()).hexdigest() + config.model_type
    if key not in _tokenizers:
        try:
            with quiet():
                tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
                if getattr(tokenizer, "do_lower_case", False) and _is_cased(tokenizer):
                    stated = cached_file(name, "tokenizer_config.json", _raise_exceptions_for_missing_entries=False)
                    if not stated or "do_lower_case" not in json.loads(Path(stated).read_bytes()):
                        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, do_lower_case=False)
        except Exception as error:
            raise InputError(f"Could not load the tokenizer of {name!r}: {error}") from error
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(f"The tokenizer of {name!r} gives no character offsets; it needs a tokenizer.json.")
        _tokenizers[key] = tokenizer
    return _tokenizers[key]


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
