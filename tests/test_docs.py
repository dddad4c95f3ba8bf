"""The manual's commands and examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from adam_conformance.runner.flags import FLAGS
from adam_conformance.runner.targets import read_declared
from adam_oracle.dialects import SWITCHES, all_dialects
from support import ROOT, run_pytest

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))
}
# The findings' scripts need many more libraries; `tox -e scoreboard` runs them before it writes their pages.
RUNNABLE = sorted(page for page in PAGES if not page.startswith("docs/findings/"))


def blocks(language, pages=RUNNABLE):
    found = ((page, code) for page in pages for code in re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL))
    return [pytest.param(code, id=page) for page, code in found]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples(code):
    exec(code, names := {})
    for test in (value for name, value in names.items() if name.startswith("test_")):
        test()


@pytest.mark.parametrize("code", blocks("sh"))
def test_commands(code, tmp_path, tool):
    if "exec:./adam" in code:
        subprocess.run([tool("cc"), "-O2", *ROOT.glob("examples/c/*.c"), "-lm", "-o", tmp_path / "adam"], check=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = code.replace("pip install . && ", "")  # tox has done that
    assert subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}).returncode == 0


def test_the_readme_shows_real_output(tmp_path):
    passing, failing = (param.values[0].splitlines() for param in blocks("text", ["README.md"]))
    printed = run_pytest(tmp_path, "--impl=numpy")[1].splitlines()
    assert {line for line in passing if not line.startswith("Versions")} <= set(printed)
    assert set(failing) <= set(run_pytest(ROOT / "tests", "--impl=zoo.broken.epsilon:EpsHat")[1].splitlines())


def test_the_waiver_example():
    (example,) = blocks("toml", ["docs/gate.md"])
    path = ROOT / "examples/fused-torch-waivers.toml"
    assert example.values[0] in path.read_text()
    status, output = run_pytest(ROOT, "--impl=torch", "--adam-opt", "fused=True", "--adam-waivers", path)
    assert (status, "partial" in output) == (0, True)


@pytest.mark.parametrize("code", blocks("toml", [page for page in RUNNABLE if page != "docs/gate.md"]))
def test_targets(code, tmp_path):
    (tmp_path / "pyproject.toml").write_text(code)
    assert len(read_declared(tmp_path / "pyproject.toml")) == code.count("impl =") > 0


def test_the_smallest_adapter(tmp_path):
    assert run_pytest(tmp_path, f"--impl={ROOT}/examples/numpy_adapter.py:MyAdam")[0] == 0


def test_the_watch_example():
    output = subprocess.check_output([sys.executable, ROOT / "examples/watch_training.py"], text=True)
    assert (output.count("none wrong"), re.findall(r"(\S+) .* WRONG", output)) == (2, ["2.weight"])


def test_every_option_and_switch_is_documented():
    assert [flag.name for flag in FLAGS if f"| `--adam-{flag.name}" not in PAGES["docs/gate.md"]] == []
    assert [switch for switch in SWITCHES if f"| `{switch}`" not in PAGES["docs/dialects.md"]] == []
    assert f"in {len(all_dialects())} ways" in PAGES["docs/dialects.md"]


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    prose = re.sub(r"```.*?```", "", PAGES[page], flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
