import pytest

import adam_conformance
from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import Options
from support import ROOT, check_without, failed
from zoo import BROKEN

WAIVER = '[[waiver]]\nid = "{}"\nreason = "reported upstream"\n'
TRANSPOSE = BROKEN["GradientTransposeIgnored"]
RIGHT = WAIVER.format("*/layouts/*gradient")


def run(tmp_path, content, adapter=TRANSPOSE):
    (path := tmp_path / "waivers.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return check_without(adapter, waivers=path, dtypes=["float32"])


@pytest.mark.parametrize(
    "content",
    [
        RIGHT,
        "\ufeff\n\n" + RIGHT.replace("\n", "\r\n"),
        "version = 1\n" + WAIVER.format("adam-conformance::Float32/Layouts/*gradient"),
    ],
)
def test_a_waived_failure_still_runs_and_makes_the_result_partial(tmp_path, content):
    report = run(tmp_path, content)
    assert (report.ok, report.verdict, report.dialect) == (True, "partial", None)
    assert ["θ is wrong" in result.message for result in report.with_status("waived")] == [True]


def test_a_waived_check_that_passes_fails_the_run(tmp_path):
    (message,) = failed(run(tmp_path, WAIVER.format("*/layouts/*")))
    assert message.startswith("float32/layouts/parameter: this check passes")


def test_a_pattern_that_matches_nothing_fails_the_run(tmp_path):
    (message,) = failed(run(tmp_path, RIGHT + WAIVER.format("*/layout/*")))
    assert "line 4) matches no check" in message


def test_waiving_everything_proves_nothing(tmp_path):
    assert not run(tmp_path, WAIVER.format("*"), BROKEN["AllNaN"]).ok


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RIGHT + "[[waiver]\n", "line 4"),
        (RIGHT + '\n[[waiver]]\nid = "x"\n', "line 5: .* has id$"),
        (RIGHT.replace("reported upstream", " "), "line 1: the reason"),
        ("\n" + RIGHT.replace("waiver", "Waiver"), "line 2: unknown key 'Waiver'"),
        (RIGHT.replace("[[waiver]]", "[waiver]"), "line 1: .*two brackets"),
        ("version = 2\n", "line 1: .*version 1"),
        (RIGHT.encode("utf-16"), "UTF-8"),
        ("#" * 300_000, "larger than"),
        ("waiver = " + "[" * 100_000, "cannot read"),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_a_malformed_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(adam_conformance.InputError, match=message):
        run(tmp_path, content)


@pytest.mark.parametrize(("adapter", "dtype"), [("numpy", "float32"), ("numpy", "bfloat16"), ("jax", "float32")])
def test_every_released_check_id_is_still_there(adapter, dtype):
    released = (ROOT / f"tests/released/checks-{adapter}-{dtype}.txt").read_text().split()
    assert set(released) - set(Gate(adapter, Options(dtypes=[dtype])).ids) == set()


def test_a_waiver_hides_no_other_fault(tmp_path):
    class Both(BROKEN["ParameterTransposeIgnored"], BROKEN["ResumeDropsCount"]):
        pass

    assert {
        result.clause for result in run(tmp_path, WAIVER.format("*/layouts/parameter*"), Both).with_status("failed")
    } == {"resume"}


def test_a_waiver_of_what_once_failed_beside_the_fault_is_not_stale(tmp_path):
    released = ("shapes/empty", "shapes/launches", "groups/own-settings")
    report = run(tmp_path, "".join(WAIVER.format(f"*/{id}") for id in released), BROKEN["EmptyTensorEndsList"])
    assert (failed(report), [result.name for result in report.with_status("waived")]) == ([], ["shapes/empty"])


def test_a_waiver_for_another_dtype_or_depth_fails_no_job(tmp_path):
    others = ("float64/layouts/*", "*/low-precision/v-stalls", "*/shapes/thousand-tensors")
    assert failed(run(tmp_path, RIGHT + "".join(map(WAIVER.format, others)))) == []
