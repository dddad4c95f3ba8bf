"""Targets in pyproject.toml, through pytest and the command line."""

import json
import os
import re
import tomllib
from importlib.resources import files

import jsonschema
import pytest
import referencing

import adam_conformance
from adam_conformance.runner.targets import read_declared
from support import REPORTS, ROOT, adapter_source, run_pytest, verdicts_of, write_files
from zoo import BROKEN

TABLE = "[tool.adam-conformance.targets.{}]\nimpl = '{}'\n"
RIGHT, WRONG = TABLE.format("right", "right.py:Adam"), TABLE.format("wrong", "wrong.py:Adam")
FEW = ("-k", "first-step or test_mine")


@pytest.fixture
def project(tmp_path):
    files = {"right.py": adapter_source(), "wrong.py": adapter_source(factor="1.5"), "pyproject.toml": RIGHT + WRONG}
    write_files(tmp_path, files | {"tests/test_own.py": "import os\ndef test_mine(): assert not os.getenv('FAIL')\n"})
    return tmp_path


def check_command(folder, *args):
    return run_pytest(folder, "check", *args, program="adam-conformance")


def test_a_bare_run_covers_every_target_and_the_projects_tests(project):
    more = ("--adam-report=r.md", "--adam-report=r.html")
    status, output = run_pytest(project, *REPORTS, *more, env=os.environ | {"FAIL": "1"})
    assert (status, verdicts_of(project)) == (1, ("fails", True))
    assert "FAILED tests/test_own.py::test_mine" in output
    assert re.search(r"^right +conforms .*\nwrong +fails ", output, re.MULTILINE)
    assert "| right | conforms |" in (project / "r.md").read_text("utf-8")
    assert (project / "r.html").read_text("utf-8").count("<section>") == 2
    schemas = {
        name: json.loads(files("adam_conformance.reports").joinpath(name).read_text())
        for name in ("schema.json", "targets.schema.json")
    }
    registry = referencing.Registry().with_contents(schemas.items())
    jsonschema.validate(json.loads((project / "r.json").read_text()), schemas["targets.schema.json"], registry=registry)


def test_one_target_keeps_the_reports_format_and_paths_start_at_the_file(project):
    status, _ = run_pytest(project / "tests", "--adam-target=right", "--adam-report=../r.json", *FEW)
    assert (status, json.loads((project / "r.json").read_text())["implementation"]) == (0, "right.py:Adam")


@pytest.mark.parametrize("selection", [("-k", "test_mine"), ("tests/test_own.py",), ("-k", "test_mine", "-n", "1")])
def test_a_selection_without_targets_is_an_ordinary_run(project, selection):
    (project / "r.json").write_text("old")
    status, output = run_pytest(project, *selection, "--adam-report=r.json")
    assert (status, "The gate did not run" in output, (project / "r.json").exists()) == (0, True, False)


def test_a_folder_keeps_the_gate_and_what_is_asked_for_by_name_must_run(project):
    assert run_pytest(project, "tests", *FEW)[0] == 1
    assert run_pytest(project, "--adam-target=right", "-k", "test_mine", *REPORTS)[0] == 1
    assert verdicts_of(project) == ("fails", True)


def test_a_target_that_cannot_be_loaded_stops_only_a_run_that_needs_it(project):
    write_files(project, {"pyproject.toml": RIGHT + TABLE.format("unbuilt", "exec:./nowhere")})
    assert run_pytest(project, "-k", "test_mine")[0] == 0
    status, output = run_pytest(project, *FEW)
    assert (status, "cannot start './nowhere'" in output, "does not conform" in output.lower()) == (4, True, False)


def test_impl_twice_gates_both_and_in_addopts_keeps_the_projects_tests(project):
    assert run_pytest(project, "--impl=wrong.py:Adam", "--impl=right.py:Adam", *FEW)[0] == 1
    write_files(project, {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '--impl=right.py:Adam'\n"})
    status, output = run_pytest(project, *FEW, env=os.environ | {"FAIL": "1"})
    assert (status, "partial result" in output, "FAILED tests/test_own.py" in output) == (1, True, True)
    assert run_pytest(project, "-k", "test_mine")[0] == 0


def test_a_printed_node_id_runs_again(project):
    id = re.search(r"FAILED (\S+)", run_pytest(project / "tests", *FEW)[1])[1]
    status, output = run_pytest(project / "tests", id)
    assert (status, "1 failed in" in output) == (1, True)
    assert run_pytest(project, f"{id}-misspelt")[0] == 4


@pytest.mark.parametrize("name", ["epsilon:EpsHat", "resume:ResumeDropsCount"])
def test_the_printed_toml_answers_the_failure(tmp_path, name):
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    table = TABLE.format("mine", f"zoo.broken.{name}") + "dtypes = ['float32']\n"
    write_files(tmp_path, {"pyproject.toml": table})
    status, output = run_pytest(tmp_path, env=env)
    printed = tomllib.loads(
        "\n".join(re.findall(r"^  (\[.*\]|(?:id|reason|waivers|dialect) = .*)$", output, re.MULTILINE))
    )
    ((key, value),) = printed["tool"]["adam-conformance"]["targets"]["mine"].items()
    waivers = "".join(f"[[waiver]]\nid = {w['id']!r}\nreason = {w['reason']!r}\n" for w in printed.get("waiver", []))
    write_files(tmp_path, {"pyproject.toml": f"{table}{key} = {value!r}\n", "adam-waivers.toml": waivers})
    assert (status, run_pytest(tmp_path, env=env)[0]) == (1, 0)


def test_the_command_has_the_same_options_and_statuses(project):
    status, output = check_command(project / "tests", "--adam-report=r.md")
    assert (status, "Of 2 targets: 1 passed, 1 failed." in output, "Reproduce" in output) == (1, True, True)
    assert check_command(project, "--target", "right")[0] == 0
    assert check_command(project, "numpy", "--adam-dtype=float32")[0] == 0
    assert check_command(project / "tests", "--adam-report=r.md", "--adam-dtpye=float32")[0] == 4
    assert not (project / "tests/r.md").exists()
    assert "did you mean 'right'" in check_command(project, "--adam-target=rihgt")[1]


def test_a_misspelt_key_is_wrong_usage(project):
    write_files(project, {"pyproject.toml": RIGHT + "dtype = ['float32']\n"})
    for status, output in (run_pytest(project), check_command(project)):
        assert (status, "did you mean 'dtypes'?" in output) == (4, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RIGHT.replace("targets", "target"), "did you mean 'targets'"),
        (RIGHT.replace("adam-conformance", "adam_conformance"), "did you mean 'adam-conformance'"),
        (RIGHT.replace("impl", "Impl"), "did you mean 'impl'"),
        (RIGHT.replace(".right]", "]"), "must be a table"),
        (RIGHT.replace("[", "[[").replace("]", "]]"), "single brackets"),
        ("[tool.adam-conformance.targets.a]\n", "needs an impl"),
        ("[tool.adam-conformance]\n", "declares no target"),
        (RIGHT + "strict = 'false'\n", "true or false"),
        (RIGHT + "dtypes = [32]\n", "list of texts"),
        (RIGHT.replace(".right]", ".'a::b']"), "only letters"),
    ],
)
def test_a_malformed_declaration_names_its_cause(tmp_path, content, message):
    write_files(tmp_path, {"pyproject.toml": content})
    with pytest.raises(adam_conformance.InputError, match=message):
        read_declared(tmp_path / "pyproject.toml")


def test_assert_conforms_reads_like_the_terminal():
    assert adam_conformance.assert_conforms("numpy", dtypes=["float32"]).verdict == "conforms"
    with pytest.raises(AssertionError, match=r"(?s)FAILS.*--adam-dialect=eps-hat.*Reproduce with one element"):
        adam_conformance.assert_conforms(BROKEN["EpsHat"], dtypes=["float32"])
    with pytest.raises(adam_conformance.InputError, match="did you mean 'dtypes'"):
        adam_conformance.assert_conforms("numpy", dtype="float32")
