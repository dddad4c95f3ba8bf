"""An implementation that ends or blocks its process is a result."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from support import REPORTS, adapter_source, run_pytest, verdicts_of, write_files

SEGFAULT, IMPL = "ctypes.string_at(0)", "--impl=mine.py:Adam"
ON_EMPTY = "if any(not p.size for p in params): {}"
OWN_TEST = {"test_own.py": "def test_mine():\n    open('runs', 'a').write('x')\n"}


def failed_checks(folder):
    checks = json.loads((folder / "r.json").read_text())["checks"]
    return {check["id"]: check["message"] for check in checks if check["status"] == "failed"}


@pytest.mark.parametrize(
    ("statement", "words", "more"),
    [
        (SEGFAULT, "Segmentation fault", ()),
        ("os._exit(0)", "exited with status 0", ()),
        ("ctypes.CDLL(None).exit(0)", "exited with status 0", ("-x",)),
        ("ctypes.PyDLL(None).sleep(99)", "timed out", ("--adam-timeout=2",)),  # it holds the interpreter's lock
        (SEGFAULT, "Segmentation fault", ("-n", "1")),
    ],
)
def test_a_death_fails_the_check_of_its_condition(tmp_path, statement, words, more):
    write_files(tmp_path, {"mine.py": adapter_source(before_step=ON_EMPTY.format(statement))} | OWN_TEST)
    status, output = run_pytest(tmp_path, IMPL, ".", *REPORTS, *more)
    assert (status, verdicts_of(tmp_path)) == (1, ("fails", True)), output
    ((id, message),) = failed_checks(tmp_path).items()
    assert (id, words in message, "(0," in message, id in output) == ("float32/shapes/empty", True, True, True)
    assert "exit" in statement or "mine.py:7" in message
    assert "-x" in more or (tmp_path / "runs").read_text() == "x"


@pytest.mark.parametrize(
    "source",
    [
        adapter_source("os._exit(0)"),
        adapter_source(before_step=SEGFAULT),
        adapter_source(before_step="if self.slots[0].t == 2: os._exit(0)"),
    ],
    ids=["import", "first step", "third step"],
)
@pytest.mark.parametrize("command", [("pytest", IMPL), ("adam-conformance", "check", IMPL)], ids=["pytest", "command"])
def test_checks_that_never_ran_are_counted(tmp_path, source, command):
    write_files(tmp_path, {"mine.py": source})
    status, output = run_pytest(tmp_path, *command[1:], "--adam-report=r.json", program=command[0])
    assert (status, bool(failed_checks(tmp_path))) == (1, True)
    assert re.search(r"FAILS.* \d+ of \d+ checks did not run", output)


def test_a_death_hides_no_other_target_and_can_be_waived(tmp_path):
    table = "[tool.adam-conformance.targets.{}]\nimpl = '{}'\ndtypes = 'float32'\n"
    files = {
        "mine.py": adapter_source(before_step=ON_EMPTY.format(SEGFAULT)),
        "w.toml": "[[waiver]]\nid = '*/shapes/empty'\nreason = 'we have none'\n",
        "pyproject.toml": table.format("a", "mine.py:Adam") + "waivers = 'w.toml'\n" + table.format("b", "numpy"),
    }
    write_files(tmp_path, files)
    status, output = run_pytest(tmp_path)
    assert (status, "Of 2 targets: 1 partial, 1 passed." in output) == (0, True)


@pytest.mark.parametrize(
    "files",
    [
        {"mine.py": adapter_source("import atexit; atexit.register(os._exit, 0)", factor="2")},
        {"mine.py": adapter_source(factor="2"), "test_own.py": "import os\ndef test_mine(): os._exit(0)\n"},
    ],
    ids=["at exit", "in the project's test"],
)
def test_an_exit_outside_the_gate_is_not_green(tmp_path, files):
    write_files(tmp_path, files | {"r.json": "old", "junit.xml": "old"})
    assert run_pytest(tmp_path, IMPL, ".", "-k", "first-step or test_mine", *REPORTS)[0] == 1
    assert "old" not in [path.read_text() for path in (tmp_path / "r.json", tmp_path / "junit.xml") if path.exists()]


def test_a_program_that_calls_pytest_main_is_covered_too(tmp_path):
    write_files(tmp_path, {"mine.py": adapter_source(before_step="os._exit(0)")})
    status, output = run_pytest(
        tmp_path, "-c", f"import pytest; print('got', int(pytest.main([{IMPL!r}])))", program="python"
    )
    assert (status, output.endswith("got 1\n")) == (0, True)


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def wait_until(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 2), (signal.SIGTERM, -15), (signal.SIGKILL, -9)])
def test_no_process_outlives_a_run_that_is_stopped(tmp_path, tool, stop, status):
    tool("ps")
    sleeps = "open('new', 'w').write(str(os.getpid())); os.rename('new', 'pid'); time.sleep(99)"
    write_files(tmp_path, {"mine.py": adapter_source(before_step=sleeps)})
    command = [Path(sys.executable).with_name("pytest"), IMPL]
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, preexec_fn=listen) as process:
        assert wait_until((tmp_path / "pid").exists)
        os.kill(process.pid, stop)
        assert process.wait(30) == status
    assert wait_until(lambda: not is_alive((tmp_path / "pid").read_text()))
