"""Pick and adapt extractive-QA models from user feedback."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tta_lib._released import OldPaths
from tta_lib._version import __version__ as __version__

sys.meta_path.append(OldPaths())

# Names load on first use, so that importing the package does not import torch.
_HOMES = {
    "NO_ANSWER": "data.example",
    "Example": "data.example",
    "Span": "data.example",
    "load_examples": "data.load",
    "TTAError": "errors",
    "Reader": "models.reader",
    "Method": "online.methods.definition",
    "UCB": "online.methods.policies",
    "CoUCB": "online.methods.policies",
    "Policy": "online.methods.policies",
    "NEITHER": "online.queries",
    "BOTH_RIGHT": "online.queries",
    "BOTH_WRONG": "online.queries",
    "FeedbackPanel": "online.feedback.panel",
    "SKIP": "online.queries",
    "Results": "report.results",
    "Report": "report.build",
    "plots": "report.plots",
    "Session": "online.session",
}
__all__ = [
    "Session", "FeedbackPanel", "load_examples", "Example", "Span", "Method", "Policy", "UCB", "CoUCB", "Reader",
    "Results", "Report", "plots", "TTAError", "NEITHER", "BOTH_RIGHT", "BOTH_WRONG", "SKIP", "NO_ANSWER",
]  # fmt: skip

if TYPE_CHECKING:
    from tta_lib.data.example import NO_ANSWER, Example, Span
    from tta_lib.data.load import load_examples
    from tta_lib.errors import TTAError
    from tta_lib.models.reader import Reader
    from tta_lib.online.feedback.panel import FeedbackPanel
    from tta_lib.online.methods.definition import Method
    from tta_lib.online.methods.policies import UCB, CoUCB, Policy
    from tta_lib.online.queries import BOTH_RIGHT, BOTH_WRONG, NEITHER, SKIP
    from tta_lib.online.session import Session
    from tta_lib.report import plots
    from tta_lib.report.build import Report
    from tta_lib.report.results import Results


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tta_lib' has no attribute {name!r}")
    home = import_module(f"tta_lib.{_HOMES[name]}")
    return home if home.__name__.endswith(f".{name}") else getattr(home, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
