"""Pick and adapt extractive-QA models from user feedback."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tta_lib._version import __version__ as __version__

# Names load on first use, so that importing the package does not import torch.
_HOMES = {
    "data.catalogue": ["load_data"],
    "data.example": ["Example", "Span", "NO_ANSWER"],
    "data.load": ["load_examples"],
    "errors": ["TTAError"],
    "models.reader": ["Reader", "Lesson", "Fit"],
    "online.feedback.agreement": ["Agreement"],
    "online.feedback.panel": ["FeedbackPanel"],
    "online.methods.arbiter": ["Findings"],
    "online.methods.definition": ["Method", "Merger"],
    "online.methods.policies": ["Policy", "UCB", "CoUCB"],
    "online.queries": ["Query", "Verdict", "NEITHER", "BOTH_RIGHT", "BOTH_WRONG", "SKIP"],
    "online.review": ["Summary"],
    "online.session": ["Session"],
    "online.verification": ["Verification"],
    "report.build": ["Report"],
    "report.changes": ["changes", "Changes"],
    "report.in_notebook": ["NotebookReport"],
    "report.plots": ["plots"],
    "report.results": ["Results"],
    "report.tables.table": ["Table"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = list(_HOME_OF)

if TYPE_CHECKING:
    from tta_lib.data.catalogue import load_data as load_data
    from tta_lib.data.example import NO_ANSWER as NO_ANSWER
    from tta_lib.data.example import Example as Example
    from tta_lib.data.example import Span as Span
    from tta_lib.data.load import load_examples as load_examples
    from tta_lib.errors import TTAError as TTAError
    from tta_lib.models.reader import Fit as Fit
    from tta_lib.models.reader import Lesson as Lesson
    from tta_lib.models.reader import Reader as Reader
    from tta_lib.online.feedback.agreement import Agreement as Agreement
    from tta_lib.online.feedback.panel import FeedbackPanel as FeedbackPanel
    from tta_lib.online.methods.arbiter import Findings as Findings
    from tta_lib.online.methods.definition import Merger as Merger
    from tta_lib.online.methods.definition import Method as Method
    from tta_lib.online.methods.policies import UCB as UCB
    from tta_lib.online.methods.policies import CoUCB as CoUCB
    from tta_lib.online.methods.policies import Policy as Policy
    from tta_lib.online.queries import BOTH_RIGHT as BOTH_RIGHT
    from tta_lib.online.queries import BOTH_WRONG as BOTH_WRONG
    from tta_lib.online.queries import NEITHER as NEITHER
    from tta_lib.online.queries import SKIP as SKIP
    from tta_lib.online.queries import Query as Query
    from tta_lib.online.queries import Verdict as Verdict
    from tta_lib.online.review import Summary as Summary
    from tta_lib.online.session import Session as Session
    from tta_lib.online.verification import Verification as Verification
    from tta_lib.report import plots as plots
    from tta_lib.report.build import Report as Report
    from tta_lib.report.changes import Changes as Changes
    from tta_lib.report.changes import changes as changes
    from tta_lib.report.in_notebook import NotebookReport as NotebookReport
    from tta_lib.report.results import Results as Results
    from tta_lib.report.tables.table import Table as Table


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'tta_lib' has no attribute {name!r}")
    home = import_module(f"tta_lib.{_HOME_OF[name]}")
    return home if name == "plots" else getattr(home, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
