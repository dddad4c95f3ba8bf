"""Beside a project's conftest and plugins, the gate is never green or red by accident."""

import json
import os

import pytest

from support import REPORTS, adapter_source, run_pytest, verdicts_of, write_files

IMPL, FEW = "--impl=mine.py:Adam", ("-k", "first-step or test_mine")


def test_a_rerun_does_not_retry_a_race(tmp_path):
    source = adapter_source("calls = []", before_step="calls.append(0)", factor="(2 if len(calls) == 3 else 1)")
    write_files(tmp_path, {"mine.py": source})
    assert run_pytest(tmp_path, IMPL, *FEW, "--reruns=3", *REPORTS)[0] == 1
    assert verdicts_of(tmp_path) == ("fails", True)


MAPS_STATUS = """
import pytest
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main():
    yield
    return 0
@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session):
    session.exitstatus = 0
"""


@pytest.mark.parametrize(("conftest", "more"), [(MAPS_STATUS, ()), ("", ("--suppress-no-test-exit-code",))])
def test_no_plugin_turns_an_empty_selection_green(tmp_path, conftest, more):
    write_files(tmp_path, {"conftest.py": conftest})
    assert run_pytest(tmp_path, "--impl=numpy", "-k", "nothing", *more, *REPORTS)[0] == 1
    assert verdicts_of(tmp_path) == ("fails", True)


def test_junit_shows_a_failure_that_belongs_to_no_check(tmp_path):
    write_files(tmp_path, {"home/w.toml": "[[waiver]]\nid = 'typo'\nreason = 'x'\n"})
    env = os.environ | {"HOME": str(tmp_path / "home")}
    args = ("--adam-waivers=~/w.toml", "--adam-report=~/r.md")
    assert run_pytest(tmp_path, "--impl=numpy", *FEW, *args, *REPORTS, env=env)[0] == 1
    assert verdicts_of(tmp_path) == ("fails", True)
    assert "matches no check" in (tmp_path / "home/r.md").read_text("utf-8")


@pytest.mark.parametrize("wrong", ["--adam-dtype=float8", "--adam-seed=x", "--no-such-option"])
def test_wrong_usage_leaves_no_old_report(tmp_path, wrong):
    write_files(tmp_path, {"r.json": "old", "junit.xml": "old"})
    assert run_pytest(tmp_path, "--impl=numpy", wrong, *REPORTS)[0] == 4
    assert not any((tmp_path / name).exists() for name in ("r.json", "junit.xml"))


def test_each_file_imports_its_own_neighbours(tmp_path):
    source = adapter_source("import kernel", factor="__import__('kernel').FACTOR")
    files = {"kernel.py": "FACTOR = 1", "a/kernel.py": "FACTOR = 1", "b/kernel.py": "FACTOR = 2", "a/torch.py": ""}
    files |= {"a/mine.py": source, "b/mine.py": source, "conftest.py": "import kernel"}
    write_files(tmp_path, files | {"test_own.py": "def test_mine():\n    import kernel\n    assert kernel.FACTOR == 1"})
    status, output = run_pytest(tmp_path, "--impl=a/mine.py:Adam", "--impl=b/mine.py:Adam", ".", *FEW)
    assert (status, "1 partial, 1 failed" in output, "b/mine.py:Adam FAILS" in output) == (1, True, True)
    assert "test_own.py::test_mine" not in output


CONFTEST = """
import os, pytest
def pytest_collection_modifyitems(items):
    for item in items:
        assert item.function.__name__ and item.module.__name__ and item.cls is None and "ready" in item.fixturenames
def pytest_runtest_setup(item):
    os.environ["HOOKED"] = "1"
@pytest.fixture(autouse=True, scope="session", params=["1"])
def ready(request):
    os.environ["READY"] = request.param
    yield
    del os.environ["READY"]
"""


@pytest.mark.parametrize(("place", "paths"), [("", ()), ("tests/", ()), ("tests/", ("tests",))])
def test_checks_are_ordinary_tests_to_hooks_and_fixtures(tmp_path, place, paths):
    source = adapter_source(
        before_step="grads = [-g for g in grads] if os.environ['READY'] + os.environ['HOOKED'] else 0"
    )
    write_files(
        tmp_path, {"mine.py": source, f"{place}conftest.py": CONFTEST, "tests/test_own.py": "def test_mine(): 0"}
    )
    status, output = run_pytest(tmp_path, IMPL, *paths, *FEW)
    assert (status, "KeyError" in output, "INTERNALERROR" in output) == (1, False, False), output
    assert "--adam-dialect=maximize" in output  # the diagnosis had the fixture too


NO_TEMPORARY_FOLDER = "import tempfile; tempfile.tempdir = '/nowhere'"
BROKEN_FIXTURE = "import pytest\n@pytest.fixture(autouse=True)\ndef database(): raise OSError('no database')\n"


@pytest.mark.parametrize(
    ("files", "more", "words"),
    [
        ({"mine.py": adapter_source(before_step="bytes(2**60)")}, (), "out of memory"),
        ({"mine.py": adapter_source(before_step="os.kill(os.getpid(), 9)")}, (), "out of memory"),
        ({"mine.py": adapter_source(NO_TEMPORARY_FOLDER, before_step="tempfile.mkdtemp()")}, (), "no temporary folder"),
        ({"mine.py": adapter_source(before_step="time.sleep(9)")}, ("--timeout=1",), "pytest-timeout"),
        (
            {"mine.py": adapter_source(before_step="time.sleep(9)")},
            ("--timeout=1", "--timeout-method=thread"),
            "pytest-timeout",
        ),
        ({"mine.py": adapter_source(), "conftest.py": BROKEN_FIXTURE}, FEW, "no database"),
        ({"mine.py": adapter_source()}, (*FEW, "--adam-report=/proc/version.md"), "cannot write the report"),
    ],
    ids=["memory", "killed", "temporary", "timeout", "timeout thread", "fixture", "report"],
)
def test_trouble_is_an_error_that_names_itself(tmp_path, files, more, words):
    write_files(tmp_path, files)
    status, output = run_pytest(tmp_path, IMPL, *REPORTS, *more)
    assert (status, verdicts_of(tmp_path)) == (3, ("error", True)), output
    assert words in json.loads((tmp_path / "r.json").read_text())["problems"][0]
    assert ("no verdict" in output, "FAILS" in output, "not conform" in output) == (True, False, False)


@pytest.mark.parametrize(("test", "status"), [("assert False", 1), ("pytest.exit('enough', 0)", 3)])
def test_stopping_at_the_projects_test_leaves_no_verdict(tmp_path, test, status):
    reverses = "def pytest_collection_modifyitems(items): items.reverse()"
    write_files(tmp_path, {"conftest.py": reverses, "test_own.py": f"import pytest\ndef test_mine(): {test}"})
    found, output = run_pytest(tmp_path, "--impl=numpy", ".", "-x", *REPORTS)
    assert (found, verdicts_of(tmp_path), "FAILS" in output) == (status, ("error", True), False)
