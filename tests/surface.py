"""What a program can rely on: modules, names, arguments, flags, notebook parameters and run names.

To pin a release, check it out and run `python tests/surface.py > tests/stored/releases/COMMIT.json`.
"""

import ast
import dataclasses
import importlib
import inspect
import json
import sys
from pathlib import Path

import tta_lib

PACKAGE = Path(tta_lib.__file__).parent


def arguments(thing):
    """Each argument as `name`, `name=`, `*name`, `**name` or, if it is keyword-only, with `:` in front."""
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return None
    marks = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": ":"}
    return " ".join(marks.get(p.kind.name, "") + p.name + "=" * (p.default is not p.empty) for p in parameters)


def members(kind):
    """The public methods, fields and instance attributes that the package gives a class."""
    found = {}
    for base in (base for base in reversed(kind.__mro__) if base.__module__.startswith("tta_lib")):
        found |= dict.fromkeys([*vars(base), *vars(base).get("__annotations__", ())])
        found |= dict.fromkeys(
            node.attr
            for node in ast.walk(ast.parse(inspect.getsource(base)))
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
        )
    return {
        name: arguments(value) if inspect.isroutine(value := getattr(kind, name, None)) else None
        for name in found
        if not name.startswith("_") and not name.startswith("model_")
    }


def describe(thing):
    if not getattr(thing, "__module__", "").startswith("tta_lib") or dataclasses.is_dataclass(type(thing)):
        return {}
    return {"arguments": arguments(thing), **({"members": members(thing)} if inspect.isclass(thing) else {})}


def modules():
    found = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        parts = [part for part in path.relative_to(PACKAGE.parent).with_suffix("").parts if part != "__init__"]
        if any(part.startswith("_") for part in parts):
            continue
        module = importlib.import_module(".".join(parts))
        names = list(getattr(module, "__all__", ()))
        for node in ast.parse(path.read_text()).body:
            targets = getattr(node, "targets", [getattr(node, "target", None)])
            names += [getattr(node, "name", "_")]
            names += [n.id for target in targets if target for n in ast.walk(target) if isinstance(n, ast.Name)]
        found[module.__name__] = {name: describe(getattr(module, name)) for name in names if not name.startswith("_")}
    return found


def flags():
    from tta_lib.cli import _parser

    return {
        name: {
            " ".join(action.option_strings) or action.dest: [action.nargs, action.required]
            for action in command._actions
        }
        for name, command in _parser()._subparsers._group_actions[0].choices.items()
    }


def notebook_parameters():
    found = {}
    for path in sorted((PACKAGE.parent / "notebooks").glob("*.ipynb")):
        (cell,) = [c for c in json.loads(path.read_bytes())["cells"] if "parameters" in c["metadata"].get("tags", ())]
        found[path.name] = " ".join(node.targets[0].id for node in ast.parse("".join(cell["source"])).body)
    return found


def run_names(profile):
    """The number of a profile's runs, and one hash of all their names."""
    from tta_lib.experiments.plans.profiles import PROFILES
    from tta_lib.experiments.plans.studies import plan_profile
    from tta_lib.seeding import digest

    names = sorted(plan_profile(PROFILES[profile], Path("out")).runs)
    return [len(names), digest(names)]


if __name__ == "__main__":
    from tta_lib.report.build import OUTPUTS

    runs = {profile: run_names(profile) for profile in ("demo", "small", "paper")}
    pinned = {"modules": modules(), "flags": flags(), "notebooks": notebook_parameters(), "runs": runs}
    json.dump(pinned | {"outputs": list(OUTPUTS)}, sys.stdout, indent=1)
