"""The report as one self-contained HTML page."""

from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from adam_conformance.reports import text
from adam_conformance.reports.elements import add
from adam_conformance.reports.plots import code_book_plots, draw, plots
from adam_conformance.runner.results import Report, Verdict
from adam_conformance.runner.verdicts import Verdicts
from adam_oracle.clauses import CLAUSES

_LEGEND = (
    "Relative error of the bare update at the default settings, in units of roundoff u. "
    "The line is the bound. Dots are measured; hollow ones are outside the bound."
)
_BOOK_LEGEND = (
    "Each code's magnitude, as a share of its block's scale. And the worst relative error of a stored value, "
    "by its size within the block: at 1 it has been rounded to zero."
)


def _page(title: str) -> tuple[Element, Element]:
    """A page, and its main part."""
    page = Element("html", lang="en")
    head = add(page, "head")
    add(head, "meta", charset="utf-8")
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'")
    add(head, "title", title)
    add(head, "style", files(__package__).joinpath("page.css").read_text(encoding="utf-8"))
    return page, add(add(page, "body"), "main")


def _written(page: Element) -> str:
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _banner(parent: Element, level: int, title: str, verdict: Verdict, headline: str) -> None:
    banner = add(parent, "header", class_=verdict)
    add(banner, f"h{level}", f"{title}: {text.TITLES[verdict]}")
    add(banner, "p", headline)


def render(report: Report) -> str:
    page, main = _page(f"{text.one_line(report.implementation)}: {text.TITLES[report.verdict]}")
    _report(main, 1, "Adam conformance", report, "diagnosis")
    return _written(page)


def render_targets(verdicts: Verdicts) -> str:
    page, main = _page(f"Adam conformance: {text.TITLES[verdicts.verdict]}")
    _banner(main, 1, "Adam conformance", verdicts.verdict, text.overall_headline(verdicts))
    header, *rows = text.target_rows(verdicts)
    table = _table(main, header)
    for name, verdict, *cells in rows:
        row = add(table, "tr")
        add(row, "th", name, scope="row")
        add(row, "td", verdict, class_=verdict if verdict in list(Verdict) else Verdict.PARTIAL)
        for cell in cells:
            add(row, "td", cell)
    for number, (name, report) in enumerate(verdicts.reports.items()):
        _report(add(main, "section"), 2, text.one_line(name), report, f"diagnosis-{number}")
    return _written(page)


def _report(parent: Element, level: int, title: str, report: Report, diagnosis_id: str) -> None:
    heading = f"h{level + 1}"
    _banner(parent, level, title, report.verdict, text.headline(report))
    if diagnosis := text.diagnosis_lines(report):
        add(parent, heading, "Diagnosis")
        add(parent, "pre", "\n".join(diagnosis), id=diagnosis_id)
    _list(parent, heading, "What was run", text.fact_lines(report))
    if failures := text.representatives(report):
        add(parent, heading, "Failures, one of each kind")
        for result in failures:
            add(parent, f"h{level + 2}", result.id)
            add(parent, "pre", text.failure_text(result))
    for topic, legend, source in (
        ("Error and bound", _LEGEND, plots),
        ("The quantiser", _BOOK_LEGEND, code_book_plots),
    ):
        if drawn := list(source(report)):
            add(parent, heading, topic)
            add(parent, "p", legend)
            grid = add(parent, "div", class_="plots")
            for plot in drawn:
                draw(grid, plot)
    add(parent, heading, "Clauses")
    _clauses(parent, report)
    for section, entries in text.sections(report).items():
        _list(parent, heading, section, entries)


def _list(parent: Element, heading: str, title: str, entries: list[str]) -> None:
    add(parent, heading, title)
    items = add(parent, "ul")
    for entry in entries:
        add(items, "li", entry)


def _table(parent: Element, header: list[str]) -> Element:
    table = add(add(parent, "div", class_="scrolls"), "table")
    top = add(table, "tr")
    for title in header:
        add(top, "th", title, scope="col")
    return table


def _clauses(parent: Element, report: Report) -> None:
    header, *rows = text.clause_rows(report)
    table = _table(parent, header)
    for clause, level, *cells in rows:
        row = add(table, "tr")
        add(add(row, "th", clause, scope="row"), "small", CLAUSES[clause])
        add(row, "td", level)
        for cell in cells:
            clean = cell.endswith(" passed") and "," not in cell
            add(row, "td", cell, class_="fails" if "failed" in cell else "conforms" if clean else "partial")
