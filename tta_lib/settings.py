"""The base of every group of settings: values are coerced, and mistakes are named."""

import ast
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from tta_lib.errors import InputError, unknown

METHOD_PREFIX = "method."


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    # Settings that say where and how fast a run goes. They are no part of its identity.
    INCIDENTAL: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate values as a shell, YAML or papermill delivers them. `None` stands for the default."""
        values = cls._gathered(values)
        for name in values:
            if name not in cls.model_fields:
                raise unknown("setting", name, cls.model_fields)
        given = {name: cls._coerce(name, value) for name, value in values.items() if value is not None}
        try:
            return cls(**{**cls.presets(given), **given})
        except ValidationError as error:
            problem = error.errors()[0]
            if not problem["loc"]:
                raise problem["ctx"]["error"] from None
            name = str(problem["loc"][0])
            if problem["type"] == "missing":
                raise InputError(f"The setting {name!r} is required.") from None
            annotation = cls.model_fields[name].annotation
            if get_origin(annotation) is Literal:
                raise unknown(name, problem["input"], get_args(annotation)) from None
            raise InputError(f"Setting {name}={problem['input']!r}: {problem['msg'].lower()}.") from None

    @classmethod
    def _gathered(cls, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """With each `method.NAME` inside `method_parameters`."""
        own = {name: value for name, value in values.items() if str(name).startswith(METHOD_PREFIX)}
        if not own or "method_parameters" not in cls.model_fields:
            return values
        given = {name.removeprefix(METHOD_PREFIX): value for name, value in own.items() if value is not None}
        rest = {name: value for name, value in values.items() if name not in own}
        return {**rest, "method_parameters": {**(values.get("method_parameters") or {}), **given}}

    @classmethod
    def presets(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults that depend on other settings."""
        return {}

    @classmethod
    def _coerce(cls, name: str, value: Any) -> Any:
        annotation = cls.model_fields[name].annotation
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
            raise InputError(f"Setting {name}={value!r}: it is not a switch.")
        if name == "columns" and isinstance(value, Mapping):
            return [f"{field}={column}" for field, column in value.items()]
        if get_origin(annotation) is not tuple:
            return _path_as_text(value)
        if isinstance(value, str) and value.startswith(("[", "(")):
            with suppress(ValueError, SyntaxError):
                value = ast.literal_eval(value)
        return [_path_as_text(item) for item in (value if isinstance(value, list | tuple) else [value])]

    def part(self, kind: type["Settings"]) -> dict[str, Any]:
        """The values that another group of settings shares with this one."""
        return self.model_dump(include=set(kind.model_fields))

    def identity(self) -> dict[str, Any]:
        """What decides the result. Defaults are left out, so that a new setting leaves old identities alone."""
        return self.model_dump(mode="json", exclude=set(self.INCIDENTAL), exclude_defaults=True)


def notebook_parameters(namespace: Mapping[str, Any], valid: Iterable[str]) -> dict[str, Any]:
    """What a notebook's parameter cells assign, misspelt names included: papermill only warns about those."""
    return {name: namespace[name] for name in (*(name for name in valid if name in namespace), *injected(namespace))}


def injected(namespace: Mapping[str, Any]) -> list[str]:
    """The names that papermill assigned just before the running cell."""
    cell = ["", "", *namespace.get("In", [])][-2]  # IPython's history ends with the running cell
    assignments = ast.parse(cell).body if cell.startswith("# Parameters\n") else []
    targets = (target for node in assignments if isinstance(node, ast.Assign) for target in node.targets)
    return [target.id for target in targets if isinstance(target, ast.Name)]


class _MethodSettings(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        if not (match := re.fullmatch(r"method\.(\w+)", ast.unparse(node.targets[0]))):
            return node
        value = f"{{**(method_parameters or {{}}), {match[1]!r}: {ast.unparse(node.value)}}}"
        return ast.copy_location(ast.parse(f"method_parameters = {value}").body[0], node)


def accept_method_settings() -> None:
    """Let a notebook's cells, and papermill's, assign `method.NAME`, although `method` is a string."""
    from IPython import get_ipython

    transformers = get_ipython().ast_transformers
    transformers += [] if any(isinstance(each, _MethodSettings) for each in transformers) else [_MethodSettings()]


def checked_parameters(namespace: Mapping[str, Any], valid: list[str]) -> None:
    """For a notebook whose parameters are not settings: refuse a misspelt one."""
    for name in notebook_parameters(namespace, valid).keys() - set(valid):
        raise unknown("parameter", name, valid)


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value
