import json
import os
from importlib.resources import files

import jsonschema
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

import adam_conformance
from adam_conformance.reports import write_report
from adam_conformance.reports.text import failure_text, summary_lines
from support import check_without
from zoo import BROKEN

HOSTILE = "</pre><script>document.title='owned'</script><img src=x> [a](b) | \x1b[2J\n```\n::error::x\n# heading \udc80"


@pytest.fixture(scope="module")
def hostile():
    class Hostile(BROKEN["EpsHat"]):
        def set_lr(self, lr):
            raise ValueError(HOSTILE)

    Hostile.__qualname__ = HOSTILE
    return check_without(Hostile)


def written(report, path):
    write_report(report, path)
    return path.read_text(encoding="utf-8")


def test_json_follows_its_schema(hostile, tmp_path):
    schema = json.loads(files("adam_conformance.reports").joinpath("schema.json").read_text())
    reports = (adam_conformance.check("numpy"), hostile, check_without(BROKEN["AllNaN"]))
    documents = [json.loads(written(report, tmp_path / "new" / "report.JSON")) for report in reports]
    for document in documents:
        jsonschema.validate(document, schema)
    assert [(d["ok"], d["dialect"], len(d["faults"])) for d in documents] == [
        (True, [], 0),
        (False, ["eps-hat"], 0),
        (False, None, 1),
    ]
    assert 1 < documents[0]["accuracy"]["float32"] < 10


def test_markdown_keeps_the_implementations_text_as_text(hostile, tmp_path):
    html = MarkdownIt("commonmark").enable("table").render(written(hostile, tmp_path / "report.md"))
    assert "&lt;script&gt;" in html
    assert [html.count(tag) for tag in ("<script", "<img", "<a ", "<h1", "<table")] == [0, 0, 0, 1, 1]


def test_the_terminal_gets_no_control_characters_or_ci_commands(hostile):
    text = "\n".join([*summary_lines(hostile), *map(failure_text, hostile.with_status("failed"))])
    assert "\\x1b[2J" in text
    assert "\x1b" not in text
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())


def luminance(colour):
    channels = [int(part) / 255 for part in colour.strip("rgb()").split(",")]
    return sum(weight * channel**2.2 for weight, channel in zip((0.2126, 0.7152, 0.0722), channels, strict=True))


def test_the_page_in_a_browser(hostile, tmp_path, tool):
    written(hostile, path := tmp_path / "report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool(os.environ.get("CHROMIUM", "chromium")))
        for scheme, width in (("light", 1200), ("dark", 380)):
            page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 800})
            requests = []
            page.on("request", lambda request, requests=requests: requests.append(request.url))
            page.goto(path.as_uri())
            assert requests == [path.as_uri()]
            assert page.inner_text("h1") == "Adam conformance: does not conform"
            assert "eps-hat" in page.inner_text("#diagnosis")
            assert "<script>" in page.inner_text("header")
            assert [page.locator(tag).count() for tag in ("script", "img", "svg")] == [0, 0, 4]
            assert page.locator("circle.outside").count() > 0
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            paper = luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            assert (paper < 0.1) == (scheme == "dark")
            for colour in page.eval_on_selector_all("h1, td, small", "es => es.map(e => getComputedStyle(e).color)"):
                low, high = sorted((paper, luminance(colour)))
                assert (high + 0.05) / (low + 0.05) > 4.5
