"""The command line, in real pytest processes."""

import json
import os
import re
import shutil

import pytest

from support import ROOT, run_pytest

FAST = ("--adam-dtype=float32",)
OWN_TEST = "def test_own():\n    assert False\n"


@pytest.fixture
def project(tmp_path):
    shutil.copytree(ROOT / "tests/zoo", tmp_path / "zoo")
    (tmp_path / "test_own.py").write_text(OWN_TEST)
    return tmp_path


def test_without_paths_only_the_gate_runs_and_leaves_nothing_behind(project):
    before = set(project.iterdir())
    status, output = run_pytest(project, "--impl", "numpy", "-W", "error", "-p", "no:cacheprovider")
    assert (status, set(project.iterdir())) == (0, before)
    assert "numpy conforms in float32 and float64." in output
    assert "Only the gate ran" in output


def test_with_paths_the_projects_tests_run_too(project):
    status, output = run_pytest(project, "--impl=numpy", *FAST, "test_own.py")
    assert status == 1
    assert "numpy conforms" in output
    assert "FAILED test_own.py::test_own" in output


def test_without_the_flag_nothing_heavy_is_imported(tmp_path):
    heavy = "{'numpy', 'mpmath', 'adam_oracle', 'torch', 'jax'}"
    (tmp_path / "test_light.py").write_text(
        f"import sys\ndef test_light():\n    assert not {heavy} & set(sys.modules)\n"
    )
    status, output = run_pytest(tmp_path)
    assert status == 0
    assert "= adam-conformance =" not in output


def test_a_project_may_own_the_impl_flag(tmp_path):
    (tmp_path / "conftest.py").write_text("def pytest_addoption(parser):\n    parser.addoption('--impl')\n")
    (tmp_path / "test_own.py").write_text("def test_own(request):\n    assert request.config.option.impl == 'x'\n")
    status, output = run_pytest(tmp_path, "--impl=x")
    assert (status, "adam-conformance did not run" in output) == (0, True)
    assert run_pytest(tmp_path, "--adam-impl=numpy", "--impl=x", *FAST)[0] == 0


def test_a_failure_explains_itself_once(project):
    status, output = run_pytest(project, "--impl=zoo.broken.epsilon:EpsHat")
    assert status == 1
    assert "α=1 g=1e-8 ε=1e-8 θ=0, step 1: expected -0.5, got -0.0307" in output
    for once in ("Does not conform", "bounds away", "Reproduce with one element", "--adam-dialect=eps-hat"):
        assert output.count(once) == 1
    assert not re.search("Traceback|adam_conformance/|conforms", output)


def test_a_narrowed_run_is_partial_and_an_empty_one_fails(project):
    status, output = run_pytest(project, "--impl=numpy", "-k", "epsilon")
    assert (status, "partial" in output, "conforms" in output) == (0, True, False)
    for selection in ("nothing_matches", "refuse-nonsense"):
        assert run_pytest(project, "--impl=numpy", *FAST, "-k", selection)[0] == 1


def test_xdist_gives_the_same_verdicts(project):
    def verdicts(*args):
        status, _ = run_pytest(project, "--impl=zoo.broken.resume:ResumeDropsCount", "--adam-report=r.json", *args)
        report = json.loads((project / "r.json").read_text())
        return status, report["faults"], [(check["id"], check["status"]) for check in report["checks"]]

    assert verdicts("-n", "2") == verdicts()


def test_last_failed_and_junit(project):
    args = ("--impl=zoo.broken.resume:ResumeDropsBetas", *FAST)
    assert run_pytest(project, *args, "--junitxml=junit.xml")[0] == 1
    assert (project / "junit.xml").read_text().count("<failure") == 1
    assert re.search(r"1 failed, \d+ deselected", run_pytest(project, *args, "--lf")[1])


def test_a_deep_run_prints_its_seed(project):
    output = run_pytest(project, "--impl=numpy", *FAST, "--adam-depth=deep", "-k", "first-step")[1]
    assert re.search(r"--adam-seed=\d+", output)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--impl=adamw"], "unknown implementation 'adamw'"),
        (["--impl=nowhere:Adam"], "No module named 'nowhere'"),
        (["--impl=missing.py:Adam"], "there is no file"),
        (["--impl=zoo:Adum"], "has no 'Adum'; it has Adam"),
        (["--impl=zoo.base:Slot"], "wrong signature"),
        (["--impl=zoo/base.py:SETTINGS"], "not a class or a function"),
        (["--impl=numpy", "--adam-opt", "fused"], "KEY=VALUE"),
        (["--impl=numpy", "--adam-opt", "fused=false"], "write False"),
        (["--impl=numpy", "--adam-dtype=float8"], "unknown dtype"),
        (["--impl=numpy", "--adam-dtype="], "empty"),
        (["--impl=numpy", "--adam-depth=deeper"], "unknown depth"),
        (["--impl=numpy", "--adam-report=report.txt"], "must end in"),
        (["--impl=numpy", "--adam-waivers=none.toml"], "none.toml"),
        (["--adam-strict"], "needs --adam-impl"),
    ],
)
def test_wrong_usage_is_one_message_and_status_4(project, args, message):
    status, output = run_pytest(project, *args)
    assert (status, message in output, len(output.strip().splitlines())) == (4, True, 1), output


def test_a_missing_framework_names_the_install_command(tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    status, output = run_pytest(tmp_path, "--impl=torch", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert (status, "pip install torch" in output) == (4, True)


def test_a_terminal_without_greek_gets_words(project):
    output = run_pytest(
        project, "--impl=zoo.broken.epsilon:EpsHat", *FAST, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )[1]
    assert ("lr=1 g=1e-8 eps=1e-8 param=0" in output, "\\u" in output) == (True, False)
