"""The tutorial shows what really happens, and the reference is what the code gives."""

import re
import shlex

import build_reference
from support import ROOT, run_pytest


def patched(source, diff):
    before, after = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != sign) for sign in "+-")
    assert source.count(before) == 1
    return source.replace(before, after)


def assert_shown(shown, printed):
    """Each line was printed, in this order. `...` stands for what is left out."""
    rest = iter(printed.splitlines())
    for line in shown:
        pattern = ".*".join(map(re.escape, line.split("...")))
        assert line == "..." or any(re.fullmatch(pattern, each) for each in rest), f"{line}\nis not in\n{printed}"


def test_the_tutorial(tmp_path):
    optimizer, statuses = tmp_path / "my_adamw.py", []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.DOTALL):
        if language == "python":
            optimizer.write_text(code, "utf-8")
        elif language == "diff":
            optimizer.write_text(patched(optimizer.read_text("utf-8"), code), "utf-8")
        elif language == "toml":
            (tmp_path / "pyproject.toml").write_text(code, "utf-8")
        else:
            command, *shown = code.splitlines()
            program, *args = shlex.split(command.removeprefix("$ "))
            status, printed = run_pytest(tmp_path, *args, program=program)
            assert_shown(shown, printed)
            statuses.append(status)
    assert statuses == [1, 0, 0]
    assert "conforms" in (tmp_path / "adam.md").read_text("utf-8")


def test_the_reference_is_current():
    assert build_reference.PAGE.read_text("utf-8") == build_reference.page(), "run python tools/build_reference.py"
