"""Programs in other languages, and programs that misbehave."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import adam_conformance
from adam_conformance.adapters.loading import load_implementation
from adam_conformance.adapters.programs import protocol
from adam_conformance.cli import main
from adam_conformance.runner.options import Options
from support import ROOT, causes, check_without, failed

EXAMPLES = ROOT / "examples"


def command(*words):
    return f"exec:{shlex.join(map(str, words))}"


def unruly(mode):
    return command(sys.executable, Path(__file__).with_name("unruly_child.py"), mode)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_c(tool, change=lambda source: source):
    Path("adam.c").write_text(change((EXAMPLES / "c/adam.c").read_text()))
    subprocess.run([tool("cc"), "-O2", "-I", EXAMPLES / "c", EXAMPLES / "c/harness.c", "adam.c", "-lm"], check=True)
    return "exec:./a.out"


def test_c(tool):
    report = adam_conformance.check(build_c(tool))
    assert (failed(report), report.verdict, list(report.precisions)) == ([], "conforms", ["float32"])
    assert {result.status for result in report.results if result.clause == "layouts"} == {"not checked"}


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("i < optimizer->size;", "i < optimizer->size / 8 * 8;", "last n mod 8"),
        ("pow(s.beta2, optimizer->t)", "pow(s.beta2, (int16_t)optimizer->t)", "from step 32768 on"),
    ],
)
def test_faults_in_c_are_diagnosed(tool, old, new, fault):
    assert fault in adam_conformance.check(build_c(tool, lambda source: source.replace(old, new))).faults[0]


def test_the_sample_exchange_of_the_docs(tool):
    subprocess.run([tool("cc"), *ROOT.glob("tests/released/harness-1/*.c"), "-lm"], check=True)
    sides = {">": b"", "<": b""}
    for line in (ROOT / "docs/protocol.md").read_text("utf-8").splitlines():
        if line[:2] in ("> ", "< "):
            sides[line[0]] += bytes.fromhex(line[3:-1]) if line[2] == "[" else f"{line[2:]}\n".encode()
    assert subprocess.run("./a.out", input=sides[">"], capture_output=True, check=True).stdout == sides["<"] != b""


def test_rust_and_its_old_api(tool):
    for name, flags in (("new", []), ("old", ["--cfg", "old"])):
        subprocess.run([tool("rustc"), "--edition", "2021", EXAMPLES / "rust/main.rs", "-o", name, *flags], check=True)
    report = adam_conformance.check("exec:./new", legacy="exec:./old")
    assert (failed(report), report.verdict) == ([], "conforms")
    assert "float64/zero-params/legacy" in [result.id for result in report.with_status("passed")]


def test_javascript(tool):
    assert adam_conformance.check(command(tool("node"), EXAMPLES / "js/adam.mjs")).verdict == "conforms"


@pytest.mark.parametrize(("dialect", "status"), [("", 0), ("eps-hat", 1)])
def test_javascript_reads_the_vectors_without_python(tool, dialect, status):
    assert main(["vectors", "export", "vectors", f"--dialect={dialect}", "--dtype=float32,float64"]) == 0
    words = [tool("node"), "--test", EXAMPLES / "js/vectors.test.mjs"]
    assert subprocess.run(words, env=os.environ | {"ADAM_VECTORS": "vectors"}, capture_output=True).returncode == status


def test_16_bit_formats_and_a_profile_cross():
    report = adam_conformance.check(unruly("16-bit"))
    assert (failed(report), report.precisions["bfloat16"]) == ([], ["m=float32", "v=float32"])


def test_special_values_cross_bit_for_bit():
    subject = load_implementation(unruly("behaves"), Options())
    sent = np.array([np.nan, np.inf, -np.inf, -0.0, 1e-45], np.float32)
    grads = sent.copy()
    subject.build([np.zeros(5, np.float32)], lr=0.1, betas=(0.5, 0.5), eps=0.1, weight_decay=0.0).step([grads], [sent])
    subject.close()
    assert grads.tobytes() == sent.tobytes()


def test_overwritten_gradients_show():
    assert causes(check_without(unruly("zeroes-gradients"))) == ["gradients-overwritten"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("exec:./nowhere", "not found"),
        ("exec:", "needs a command"),
        ("exec:a 'b", "cannot split"),
        ("exec:true", "exited with status 0"),
        ("exec:echo $HOME; touch made", r"wrote b'\$HOME; touch made'"),
        (unruly("wrong-version"), "version 2"),
    ],
    ids=lambda text: text[-14:],
)
def test_a_program_that_cannot_start_is_wrong_usage(name, message):
    with pytest.raises(adam_conformance.InputError, match=message):
        adam_conformance.check(name)
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        ("exits", "stderr: giving up"),
        ("exits-cleanly", "exited with status 0"),
        ("floods", "floods standard output"),
        ("floods-stderr", "timed out"),
        ("debug-text", "loss = 0.3"),
        ("wrong-length", "4 bytes, where 632"),
        ("short-payload", "4 of the 632 bytes"),
        ("long-payload", "left over"),
        ("refuses", "out of memory"),
    ],
)
def test_misbehaviour_gives_one_message_with_the_last_request(mode, message):
    (failure,) = failed(adam_conformance.check(unruly(mode), timeout=3))
    assert (message in failure, "step 0 0.125 1" in failure, len(failure) < 3000) == (True, True, True), failure


@pytest.mark.parametrize(
    ("mode", "checks", "message"),
    [
        ("crashes-on-empty", ["shapes/empty"], "signal 6"),
        ("never-reads", ["shapes/million"], "stopped reading"),
    ],
)
def test_one_bad_check_does_not_hide_the_others(mode, checks, message):
    report = adam_conformance.check(unruly(mode), timeout=3)
    assert [result.name for result in report.with_status("failed")] == checks
    assert all(message in failure for failure in failed(report))
    assert report.counts["passed"] > 100


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left_behind(ending):
    # A shell starts background jobs with SIGINT ignored, and their children inherit that.
    start = "import pytest, signal; signal.signal(signal.SIGINT, signal.default_int_handler); exit(pytest.main())"
    words = [sys.executable, "-c", start, f"--impl={unruly('hangs')}", f"--adam-timeout={60 if ending else 3}"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        assert eventually(Path("pids").exists)
        if ending:
            run.send_signal(ending)
        assert run.wait(30) != 0

    def gone(pid):
        return subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout[:1] in ("", "Z")

    assert eventually(lambda: all(map(gone, Path("pids").read_text().split())))


PIECES = [
    b"ok",
    b"adam",
    b"error",
    b" ",
    b"1",
    b"8",
    b"-",
    b"=",
    b",",
    b"dtypes",
    b"precision",
    b"float32",
    b"9" * 5000,
]
LINES = st.binary() | st.lists(st.sampled_from(PIECES) | st.binary(max_size=2)).map(b"".join)


@given(st.sampled_from([b"", b"ok "]), LINES, st.integers(0, 20))
def test_only_the_reply_that_is_due_is_accepted(start, rest, due):
    try:
        protocol.parse_reply(start + rest, due)
    except (protocol.Violation, protocol.Refusal):
        return
    word, length = (start + rest).split()
    assert (word, int(length)) == (b"ok", due)


@given(st.sampled_from([b"", b"adam 1 ", b"adam 1 dtypes=float32"]), LINES)
def test_any_handshake_is_accepted_whole_or_refused_cleanly(start, rest):
    try:
        handshake = protocol.parse_handshake(start + rest)
    except protocol.Violation:
        return
    assert set() < set(handshake.dtypes) <= {"float32", "float64", "bfloat16", "float16"}
