"""The report as one self-contained HTML page."""

from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from adam_conformance.reports import text
from adam_conformance.reports.elements import add
from adam_conformance.reports.markdown import TITLES
from adam_conformance.reports.plots import draw, plots
from adam_conformance.runner.results import Report
from adam_oracle.clauses import CLAUSES

_LEGEND = (
    "Relative error of the bare update at the default settings, in units of roundoff u. "
    "The line is the bound. Dots are measured; hollow ones are outside the bound."
)


def render(report: Report) -> str:
    page = Element("html", lang="en")
    head = add(page, "head")
    add(head, "meta", charset="utf-8")
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(
        head,
        "meta",
        http_equiv="Content-Security-Policy",
        content="default-src 'none'; style-src 'unsafe-inline'",
    )
    add(head, "title", f"{text.one_line(report.implementation)}: {TITLES[report.verdict]}")
    add(head, "style", files(__package__).joinpath("page.css").read_text(encoding="utf-8"))

    main = add(add(page, "body"), "main")
    banner = add(main, "header", class_=report.verdict)
    add(banner, "h1", f"Adam conformance: {TITLES[report.verdict]}")
    add(banner, "p", text.headline(report))
    if diagnosis := text.diagnosis_lines(report):
        add(main, "h2", "Diagnosis")
        add(main, "pre", "\n".join(diagnosis), id="diagnosis")
    _list(main, "What was run", text.fact_lines(report))
    if failures := text.representatives(report):
        add(main, "h2", "Failures, one of each kind")
        for result in failures:
            add(main, "h3", result.id)
            add(main, "pre", text.failure_text(result))
    if drawn := list(plots(report)):
        add(main, "h2", "Error and bound")
        add(main, "p", _LEGEND)
        grid = add(main, "div", class_="plots")
        for plot in drawn:
            draw(grid, plot)
    _clauses(main, report)
    for title, entries in text.sections(report).items():
        _list(main, title, entries)
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _list(parent: Element, title: str, entries: list[str]) -> None:
    add(parent, "h2", title)
    items = add(parent, "ul")
    for entry in entries:
        add(items, "li", entry)


def _clauses(parent: Element, report: Report) -> None:
    add(parent, "h2", "Clauses")
    table = add(add(parent, "div", class_="scrolls"), "table")
    header, *rows = text.clause_rows(report)
    top = add(table, "tr")
    for title in header:
        add(top, "th", title, scope="col")
    for clause, level, *cells in rows:
        row = add(table, "tr")
        add(add(row, "th", clause, scope="row"), "small", CLAUSES[clause])
        add(row, "td", level)
        for cell in cells:
            clean = cell.endswith(" passed") and "," not in cell
            add(row, "td", cell, class_="fails" if "failed" in cell else "conforms" if clean else "partial")
