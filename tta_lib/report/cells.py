"""The analysis notebooks as a library of cells: each figure and table is the cell that is tagged with its name."""

import ast
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from tta_lib.disk import PathLike, shipped
from tta_lib.errors import InputError, unknown

_ANALYSIS = ("03_compare.ipynb", "04_beyond_the_paper.ipynb", "06_robustness.ipynb")
_MAGIC = re.compile(r"^[%!].*", re.MULTILINE)


def read_notebooks(own: PathLike | None) -> dict[Path, NotebookNode]:
    paths = [Path(own).expanduser()] if own else [shipped("notebooks", "notebooks") / name for name in _ANALYSIS]
    try:
        notebooks = {path: nbformat.read(path, 4) for path in paths}
    except (OSError, ValueError) as error:
        raise InputError(f"Could not read the notebook {own}: {error}") from error
    names = [name for notebook in notebooks.values() for name in map(name_of, notebook.cells) if name]
    for name in names:
        if names.count(name) > 1 or not re.fullmatch(r"\w[\w-]*", name):
            raise InputError(f"{own}: the tag {name!r} names a file, so it must be a plain word, and on one cell only.")
    if not names:
        raise InputError(f"{own} has no figure or table: none of its cells has a tag and calls report.finish.")
    return notebooks


def name_of(cell: NotebookNode) -> str:
    """An output's name is the last tag of a cell that finishes one."""
    tags = cell.metadata.get("tags")
    return tags[-1] if tags and cell.cell_type == "code" and "report.finish(" in cell.source else ""


def outputs(notebooks: Mapping[Path, NotebookNode]) -> dict[str, NotebookNode]:
    return {name_of(cell): cell for notebook in notebooks.values() for cell in notebook.cells if name_of(cell)}


def run_cell(
    notebooks: Mapping[Path, NotebookNode], name: str, parameters: Mapping[str, Any], only_data: bool = False
) -> dict[str, Any]:
    """Run one output's cell here, after the cells above it that draw nothing, and return its variables."""
    for path, notebook in notebooks.items():
        names = [name_of(cell) for cell in notebook.cells]
        if name not in names:
            continue
        namespace: dict[str, Any] = {}
        for cell in notebook.cells[: names.index(name)]:
            tags = cell.metadata.get("tags", ())
            if cell.cell_type == "code" and "report.finish(" not in cell.source and "injected-parameters" not in tags:
                _execute(parsed(cell).body, path, namespace)
            if "parameters" in tags:
                namespace |= parameters
        statements = parsed(notebook.cells[names.index(name)]).body
        if only_data:
            last = max((at for at, each in enumerate(statements) if uses(each, "data", ast.Store)), default=None)
            statements = statements if last is None else statements[: last + 1]
        _execute(statements, path, namespace)
        return namespace
    raise unknown("figure or table", name, outputs(notebooks))


def uses(code: ast.AST, variable: str, how: type = ast.Load) -> bool:
    """Whether the code reads a variable or, with `ast.Store`, sets it or one of its columns."""
    targets = [node for node in ast.walk(code) if isinstance(getattr(node, "ctx", None), how)]
    return any(isinstance(node, ast.Name) and node.id == variable for each in targets for node in ast.walk(each))


def parsed(cell: NotebookNode) -> ast.Module:
    return ast.parse(_MAGIC.sub("", cell.source))


def _execute(statements: Sequence[ast.stmt], path: Path, namespace: dict[str, Any]) -> None:
    exec(compile(ast.Module(list(statements), []), f"<a cell of {path.name}>", "exec"), namespace)
