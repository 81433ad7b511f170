"""A YAML file whose mistakes are reported with their place."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from tta_lib.errors import InputError, unknown

Key = str | int


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


S = TypeVar("S", bound=Section)


class _Loader(yaml.SafeLoader):
    """Refuses a key that is there twice, of which PyYAML would keep the last."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, lines = super().compose_mapping_node(anchor), dict[str, int]()
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise InputError(f"{self.name}, line {line}: the key {name!r} is already on line {lines[name]}.")
            lines[name] = line
        return node


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.absolute().parent
        try:
            with path.open("rb") as file:
                self._root = yaml.compose(file, _Loader)
            self.content = yaml.safe_load(path.read_bytes())
        except OSError as error:
            raise InputError(f"Could not read {path}: {error.strerror}.") from error
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path} is not valid YAML: {error}") from error

    def section(self, kind: type[S]) -> S:
        """The content, checked against its form. Validators get this file as their context."""
        try:
            return kind.model_validate(self.content, context=self)
        except ValidationError as error:
            # A misspelt key is also a missing one, and the misspelling is what helps.
            problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        with self.at(*problem["loc"]):
            if problem["type"] == "value_error":
                raise InputError(str(problem["ctx"]["error"]))
            if problem["type"] == "extra_forbidden":
                raise unknown("key", problem["loc"][-1], _inner(kind, problem["loc"][:-1]).model_fields)
            if problem["type"] == "model_type":
                example = next(iter(_inner(kind, problem["loc"]).model_fields))
                raise InputError(f"Expected keys and values, such as `{example}: ...`.")
            message = f"{problem['msg']}, not {problem['input']!r:.60}."
            if isinstance(problem["input"], bool):
                message += " YAML reads yes, no, on and off as switches: put it in quotes."
            raise InputError(message)

    @contextmanager
    def at(self, *keys: Key) -> Iterator[None]:
        """An `InputError` in the block is given this place, or the place of a key below it that the error names."""
        try:
            yield
        except InputError as error:
            if str(error).startswith(f"{self.path}, line"):
                raise
            node, found, line = self._root, list[str](), 1
            for key in keys:
                if child := _children(node).get(str(key)):
                    node, found, line = child, [*found, str(key)], _line(node, str(key))
            opening = str(error).partition("Did you mean")[0].partition("Valid:")[0]
            for name in _children(node) if isinstance(node, yaml.MappingNode) else ():
                if re.search(rf"(?<![\w.]){re.escape(name)}['=]", opening):
                    found, line = [*found, name], _line(node, name)
                    break
            place = f" ({'.'.join(found)})" if found else ""
            raise InputError(f"{self.path}, line {line}{place}: {error}") from error


def _inner(kind: Any, keys: tuple[Key, ...]) -> Any:
    """The form of the section at `keys`. Sections stand in lists and mappings, so each takes two keys."""
    for key in keys[::2]:
        kind = kind.model_fields[key].annotation
        while get_args(kind):
            kind = next(each for each in reversed(get_args(kind)) if get_args(each) or hasattr(each, "model_fields"))
    return kind


def _children(node: Any) -> dict[str, Any]:
    if isinstance(node, yaml.MappingNode):
        return {str(key.value): value for key, value in node.value}
    return {str(at): item for at, item in enumerate(node.value)} if isinstance(node, yaml.SequenceNode) else {}


def _line(node: Any, key: str) -> int:
    keys = {str(name.value): name for name, _ in node.value} if isinstance(node, yaml.MappingNode) else _children(node)
    return keys[key].start_mark.line + 1
