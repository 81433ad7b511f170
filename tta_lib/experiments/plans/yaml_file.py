"""A YAML file whose mistakes are reported with their place."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from tta_lib.errors import InputError, unknown

Key = str | int


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


S = TypeVar("S", bound=Section)


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            raw = path.read_bytes()
            self._root = yaml.compose(raw, yaml.SafeLoader)
            self.content = yaml.safe_load(raw)
        except OSError as error:
            raise InputError(f"Could not read {path}: {error.strerror}.") from error
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path} is not valid YAML: {error}") from error
        self._refuse_duplicates()

    def _refuse_duplicates(self) -> None:
        """PyYAML would keep the last."""
        nodes, seen = [self._root], set()
        for node in nodes:
            if id(node) in seen or not isinstance(node, yaml.CollectionNode):
                continue
            seen.add(id(node))
            nodes += _children(node).values()
            lines: dict[str, int] = {}
            for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
                if (name := str(key.value)) in lines:
                    line = key.start_mark.line + 1
                    raise InputError(f"{self.path}, line {line}: the key {name!r} is already on line {lines[name]}.")
                lines[name] = key.start_mark.line + 1

    def section(self, kind: type[S], value: Any, *keys: Key) -> S:
        """`value`, which stands at `keys`, checked against its section's form."""
        try:
            return kind.model_validate(value)
        except ValidationError as error:
            # A misspelt key is also a missing one, and the misspelling is what helps.
            problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        with self.at(*keys, *problem["loc"]):
            if problem["type"] == "extra_forbidden":
                raise unknown("key", problem["loc"][-1], kind.model_fields)
            if problem["type"] == "missing":
                raise InputError(f"The key {problem['loc'][-1]!r} is required.")
            if problem["type"] == "model_type":
                raise InputError(f"Expected keys and values, such as `{next(iter(kind.model_fields))}: ...`.")
            hint = " YAML reads yes, no, on and off as switches: put it in quotes." * isinstance(problem["input"], bool)
            raise InputError(f"{problem['msg']}, not {problem['input']!r:.60}.{hint}")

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
            place = f" ({'.'.join(found)})" * bool(found)
            raise InputError(f"{self.path}, line {line}{place}: {error}") from error


def _children(node: Any) -> dict[str, Any]:
    if isinstance(node, yaml.MappingNode):
        return {str(key.value): value for key, value in node.value}
    return {str(at): item for at, item in enumerate(node.value)} if isinstance(node, yaml.SequenceNode) else {}


def _line(node: Any, key: str) -> int:
    keys = {str(name.value): name for name, _ in node.value} if isinstance(node, yaml.MappingNode) else _children(node)
    return keys[key].start_mark.line + 1
