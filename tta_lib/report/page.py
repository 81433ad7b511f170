"""One self-contained HTML page of a report."""

import base64
import re
from collections.abc import Mapping
from html import escape

from tta_lib.report.figures.chart import Chart
from tta_lib.report.outputs import SECTIONS
from tta_lib.report.results import Results
from tta_lib.report.stats import robustness
from tta_lib.report.tables.table import Table

_STYLE = """body{font:15px/1.5 system-ui,sans-serif;max-width:62em;margin:2em auto;padding:0 1em;color:#222}
img{width:100%;max-width:52em}section{margin:1.5em 0;overflow-x:auto}table{border-collapse:collapse;font-size:13px}
td,th{padding:.2em .7em;border-bottom:1px solid #ddd;text-align:left}h2{margin-top:2em}h3{margin-bottom:0}"""


def page(results: Results, made: Mapping[str, Table | Chart], pictures: Mapping[str, bytes]) -> str:
    title = escape(f"tta_lib results: {results.facts['name']}")
    opening = f"<h1>{title}</h1><h2>What was studied</h2><p>{escape(_studied(results))}</p>"
    if isinstance(claims := made.get("claims"), Table):
        verdicts = claims.frame.drop_duplicates(["claim", "backbone"]).groupby("statement", sort=False)
        lines = [
            f"<li>{escape(statement)}. "
            + "; ".join(f"{escape(row.backbone)}: <b>{row.verdict}</b>" for row in own.itertuples())
            + ".</li>"
            for statement, own in verdicts
        ]
        opening += f"<h2>The claims of Ye, Xie and Ng (ACL 2023) at this scale</h2><ol>{''.join(lines)}</ol>"
    links, body = [], []
    for number, (question, outputs) in enumerate(SECTIONS.items()):
        if names := [name for name in outputs if name in made]:
            links.append(f'<li><a href="#part{number}">{escape(question)}</a></li>')
            body.append(f'<h2 id="part{number}">{escape(question)}</h2>')
            body += [_section(name, made[name], pictures) for name in names]
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
        f"{opening}<h2>Contents</h2><nav><ul>{''.join(links)}</ul></nav>\n" + "\n".join(body) + "</html>\n"
    )


def _studied(results: Results) -> str:
    runs = results.featured()
    if runs.empty:
        return results.scale(results.runs) if len(results.runs) else robustness.scale(results)
    methods = ", ".join(map(results.label, results.ordered(runs)["method"].unique()))
    return (
        "Extractive-QA models from other domains were adapted to each target domain from a simulated user's verdicts, "
        f"and scored by F1 on held-out questions. Methods: {methods}. {results.scale(runs)}"
    )


def _section(name: str, made: Table | Chart, pictures: Mapping[str, bytes]) -> str:
    numbered = re.match(r"(fig|table)0?(\d+)", name)
    heading = (
        f"<h3>After the paper's {'Figure' if numbered[1] == 'fig' else 'Table'} {numbered[2]}</h3>" if numbered else ""
    )
    if isinstance(made, Table):
        content = made._repr_html_()
    else:
        picture = base64.b64encode(pictures[name]).decode()
        content = f'<img alt="{escape(f"{made.title}. {made.caption}")}" src="data:image/png;base64,{picture}">'
    return f'<section id="{name}">{heading}{content}</section>'
