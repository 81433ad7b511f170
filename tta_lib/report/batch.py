"""Executing the analysis notebooks with papermill, and the HTML page that nbconvert makes of them."""

import json
import shutil
import sys
import tempfile
from collections.abc import Collection, Mapping
from html import escape
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import nbformat
from nbconvert import HTMLExporter
from nbformat import NotebookNode

from tta_lib.disk import replacing
from tta_lib.errors import InputError
from tta_lib.kernel import Kernel
from tta_lib.report.cells import name_of
from tta_lib.seeding import digest

_STYLE = """body{font:15px/1.5 system-ui,sans-serif;max-width:62em;margin:2em auto;padding:0 1em;color:#222}
img{width:100%;max-width:52em}.output_subarea{margin:1.5em 0;overflow-x:auto}h1,h2{margin-top:1.6em}
table{border-collapse:collapse;font-size:13px}td,th{padding:.2em .7em;border-bottom:1px solid #ddd;text-align:left}"""


def execute(
    notebooks: Mapping[str, NotebookNode], only: Collection[str], parameters: Mapping[str, Any]
) -> dict[str, NotebookNode]:
    """The executed copy of each notebook that has a wanted output."""
    parameters, executed = json.loads(json.dumps(parameters, default=str)), {}
    folder = tempfile.mkdtemp(prefix="tta-report-")
    with Kernel() as kernel:
        for name, notebook in notebooks.items():
            wanted = [cell for cell in notebook.cells if not only or name_of(cell) in ("", *only)]
            if any(map(name_of, wanted)):
                source, copy = Path(folder, "source.ipynb"), Path(folder, name)
                nbformat.write(nbformat.v4.new_notebook(cells=wanted, metadata=notebook.metadata), source)
                kernel.execute(source, copy, parameters, sys.stderr)
                executed[name] = _without_times(nbformat.read(copy, 4))
    shutil.rmtree(folder)  # after an error it stays, as the message points to the copy with the traceback
    return executed


def drawn(cell: NotebookNode) -> bool:
    outputs = [output for output in cell.get("outputs", ()) if output.output_type == "display_data"]
    return bool(name_of(cell) and outputs) and not outputs[-1].metadata.get("left_out")


def require_unedited(path: Path) -> None:
    """An executed copy is the kit's own file, until someone changes a cell of it in JupyterLab."""
    if path.exists():
        notebook = nbformat.read(path, 4)
        if notebook.metadata.get("tta_sources") != _sources(notebook):
            raise InputError(f"{path} has been edited, and would be replaced. Rename it, and draw it with --notebook.")


def write_copy(notebook: NotebookNode, out: Path, name: str) -> None:
    notebook.metadata["tta_sources"] = _sources(notebook)
    with replacing(out, name) as scratch:
        nbformat.write(notebook, scratch)


def write_page(notebooks: Collection[NotebookNode], out: Path, title: str) -> Path:
    """The sections in which something was drawn, without their code."""
    shown = []
    for notebook in notebooks:
        numbers = accumulate(cell.source.startswith("## ") and cell.cell_type == "markdown" for cell in notebook.cells)
        for number, pairs in groupby(zip(numbers, notebook.cells, strict=True), key=lambda pair: pair[0]):
            section = [cell for _, cell in pairs]
            if any(map(drawn, section if number else notebook.cells)):  # the opening goes with any section
                shown += [cell for cell in section if drawn(cell) or not name_of(cell)]
    exporter = HTMLExporter(
        template_name="basic", exclude_input=True, exclude_output_prompt=True, exclude_anchor_links=True
    )
    body, _ = exporter.from_notebook_node(nbformat.v4.new_notebook(cells=_numbered(shown)))
    absent = [name_of(cell) for notebook in notebooks for cell in notebook.cells if name_of(cell) and not drawn(cell)]
    if absent:
        body += f"<hr><p>Left out, as these results have no runs for them: {escape(', '.join(absent))}.</p>"
    with replacing(out, "report.html") as scratch:
        head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        scratch.write_text(f"{head}<style>{_STYLE}</style>\n{body}</html>\n", encoding="utf-8")
    return out / "report.html"


def _without_times(notebook: NotebookNode) -> NotebookNode:
    """The same results then give the same file, and it holds no path of the machine."""
    notebook.metadata.pop("papermill", None)
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata["tags"]} if cell.metadata.get("tags") else {}
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    _numbered(notebook.cells)
    return nbformat.from_dict(notebook)


def _numbered(cells: list[NotebookNode]) -> list[NotebookNode]:
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    return cells


def _sources(notebook: NotebookNode) -> str:
    return digest([cell.source for cell in notebook.cells])[:12]
