"""Pick and adapt extractive-QA models from user feedback."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that importing the package does not import torch.
_HOMES = {
    "NO_ANSWER": "data.example",
    "Example": "data.example",
    "Span": "data.example",
    "load_examples": "data.load",
    "TTAError": "errors",
    "Reader": "models.reader",
    "Method": "online.method",
    "UCB": "online.policies",
    "CoUCB": "online.policies",
    "Policy": "online.policies",
    "NEITHER": "online.queries",
    "SKIP": "online.queries",
    "Session": "online.session",
}
__all__ = [
    "NEITHER", "NO_ANSWER", "SKIP", "UCB", "CoUCB", "Example", "Method", "Policy", "Reader", "Session", "Span",
    "TTAError", "load_examples",
]  # fmt: skip

if TYPE_CHECKING:
    from tta_lib.data.example import NO_ANSWER, Example, Span
    from tta_lib.data.load import load_examples
    from tta_lib.errors import TTAError
    from tta_lib.models.reader import Reader
    from tta_lib.online.method import Method
    from tta_lib.online.policies import UCB, CoUCB, Policy
    from tta_lib.online.queries import NEITHER, SKIP
    from tta_lib.online.session import Session


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tta_lib' has no attribute {name!r}")
    return getattr(import_module(f"tta_lib.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
