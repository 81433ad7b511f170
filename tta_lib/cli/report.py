"""The command that draws saved numbers."""

from typing import Any

from tta_lib.cli.arguments import Arguments, argument, command, pairs, several, switch
from tta_lib.errors import InputError


@command(
    argument("results", "RESULTS", "a results folder"),
    argument("more", "MORE", "further results folders", nargs="*", default=[]),
    argument("--out", "DIR", "default: the results folder, if no option but --format and --notebook is given"),
    several("--only", "NAME", "figures and tables, such as fig04_comparison", default=[]),
    argument("--notebook", "FILE", "your edited copy of an analysis notebook, in place of the kit's"),
    several("--where", "COLUMN=A,B", "only these runs, such as backbone=tiny target=squad,nq"),
    several("--label", "NAME=TEXT", "your own word for a method, target, backbone or axis"),
    several("--order", "NAME", "methods, targets or backbones that come first"),
    several("--colour", "METHOD=COLOUR", "such as challenger=crimson"),
    several("--rows", "NAME", "the rows of tables to keep"),
    several("--columns", "NAME", "the columns of tables to keep"),
    several("--format", "FORMAT", "png, pdf or svg; default: png pdf", dest="formats", choices=("png", "pdf", "svg")),
    argument("--width", "INCHES", "of figures, such as 3.3 for one column; default: 6.9", type=float),
    argument("--height", "INCHES", "default: what the panels need", type=float),
    argument("--style", "FILE", "a matplotlib style, by name or file, for fonts and sizes"),
    argument("--baseline", "METHOD", "in tables, mark what differs significantly from it"),
    switch("--transpose", "swap the rows and columns of tables", default=None),
    switch("--no-title", "leave it out of figures", dest="title", action="store_false", default=None),
    switch("--no-caption", "leave it out of figures", dest="caption", action="store_false", default=None),
    switch("--no-spread", "leave it out of tables", dest="spread", action="store_false", default=None),
)
def report(args: Arguments) -> None:
    """execute the analysis notebooks on saved numbers: figures, tables and an HTML report"""
    from matplotlib import style

    from tta_lib.report.build import Report
    from tta_lib.report.results import Results

    filters = {key: f"[{value}]" if "," in value else value for key, value in pairs(args.where, "--where").items()}
    view = Results.load(args.results, *args.more).where(**filters)
    figures = _given(args, "width", "height", "title", "caption")
    if args.colour:
        figures["palette"] = pairs(args.colour, "--colour")
    tables = _given(args, "baseline", "rows", "columns", "transpose", "spread")
    if not args.out and (figures or tables or args.label or args.order or args.style or args.only):
        raise InputError("These options would overwrite the folder's own report. Name another folder with --out.")
    with style.context(args.style or {}):
        labels = pairs(args.label, "--label")
        report = Report(view, args.out, labels=labels, order=args.order or (), notebook=args.notebook)
        print(report.write_all(args.only, args.formats or ("png", "pdf"), figures, tables))


def _given(args: Arguments, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}
