"""The drop-in harnesses for C and Rust, and the command that writes them."""

import shlex
import subprocess
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pytest

import adam_conformance
from adam_conformance.adapters.loading import load_implementation
from adam_conformance.cli import main
from adam_conformance.runner.options import Options
from support import ROOT, check_without, failed

HARNESSES = ROOT / "conformance/adam_conformance/harnesses"
RELEASED = ROOT / "tests/released/harness-1"
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")
SANITIZED = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
SCENARIOS = (
    "layouts/gradient",
    "layouts/parameter",
    "groups/own-settings",
    "absent-gradients/skipped",
    "shapes/ranks",
    "resume/same-settings",
)
LANGUAGES = pytest.mark.parametrize("language", ["c", "rust"])

# No Adam: each hook leaves a trace that a reply shows. The argument picks the mode.
C_PROBE = r"""
#include "adam_harness.h"

static const char *copy(const ah_tensor *x) {
    static const size_t widths[] = {4, 8, 2, 2};
    const size_t width = widths[x->dtype];
    if (x->lr > 1) return "too\nfast";
    for (size_t i = 0; i < x->size + (x->lr < 0); i++) {
        memcpy((char *)x->params + i * width, (char *)x->grads + i * width, width);
        ((float *)x->m)[i] = x->t;
        ((double *)x->v)[i] = x->lr;
    }
    return ((uintptr_t)x->params | (uintptr_t)x->grads | (uintptr_t)x->m | (uintptr_t)x->v) % 64 ? "unaligned" : NULL;
}
static const char *check(const ah_tensor *x) { return x->eps < 0 ? "no such eps" : NULL; }

static const char *add(void *self, const ah_tensor *x, size_t count) {
    if (!check(x)) *(char *)self += count;
    return check(x);
}
static const char *create(void **self, const ah_tensor *x, size_t count) {
    return check(x) ? check(x) : add(*self = calloc(1, 1), x, count);
}
static const char *step_all(void *self, const ah_tensor *x, size_t count) {
    for (; count--; x++)
        if (x->grads) *(float *)x->params = *(char *)self + *(double *)x->grads * x->lr;
    return NULL;
}
static const char *save(void *self, ah_bytes *out) { return ah_append(out, self, 1), NULL; }
static const char *load(void *self, const void *data, size_t size) {
    return size == 1 ? memcpy(self, data, 1), NULL : "not mine";
}

int main(int argc, char **argv) {
    const char *mode = argv[argc - 1];
    ah_harness h = ah_init("float32");
    if (!strcmp(mode, "kernel")) {
        h.dtypes = "float32,float64,bfloat16,float16", h.precision = "state=float64,m=float32";
        h.step = copy, h.check = check, h.allocate = malloc, h.release = free;
    } else if (!strcmp(mode, "strided")) {
        h.step = check, h.abilities = AH_STRIDES;
    } else {
        h.create = create, h.step_all = step_all, h.destroy = free, h.precision = "grads=float64";
    }
    if (!strcmp(mode, "library")) {
        h.add_group = add, h.save = save, h.load = load, h.abilities = AH_SET_LR | AH_ABSENT | AH_OWNS_PARAMS;
    }
    if (!strcmp(mode, "inconsistent")) h.save = save;
    return ah_serve(&h);
}
"""
RUST_PROBE = r"""
mod adam_harness;
use adam_harness::*;

fn copy<P: Element>(x: Tensor<P, P, f32, f64>) -> Outcome {
    if x.settings.lr > 1.0 {
        return Err("too\nfast".into());
    }
    x.params.copy_from_slice(x.grads);
    x.m.fill(x.t as f32);
    x.v.fill(x.settings.lr);
    Ok(())
}
fn check(settings: Settings) -> Outcome {
    if settings.eps < 0.0 { Err("no such eps".into()) } else { Ok(()) }
}

fn create(added: &[Entry]) -> Outcome<u8> {
    check(added[0].settings).map(|()| added.len() as u8)
}
fn step_all(own: &mut u8, list: List<f32, f64>) -> Outcome {
    for x in list.tensors.iter().filter(|x| x.has_grad) {
        list.params[x.param_view.at(0)] = *own as f32 + (list.grads[x.grad_view.at(0)] * x.settings.lr) as f32;
    }
    Ok(())
}
fn load(own: &mut u8, bytes: &[u8]) -> Outcome {
    [*own] = bytes.try_into().map_err(|_| "not mine")?;
    Ok(())
}

fn main() {
    let bare = library(create, step_all).precision("grads=float64");
    match std::env::args().nth(1).unwrap().as_str() {
        "kernel" => kernel(copy::<f32>).and(kernel(copy::<f64>)).and(kernel(copy::<Bf16>)).and(kernel(copy::<F16>))
            .precision("state=float64,m=float32").check(check).serve(),
        "strided" => kernel(|_: Tensor<f32>| Ok(())).strides().serve(),
        "library" => bare.set_lr().absent().owns_params().groups(|own, added| create(added).map(|count| *own += count))
            .checkpoints(|own| Ok(vec![*own]), load).serve(),
        "inconsistent" => bare.precision("").serve(),
        _ => bare.serve(),
    }
}
"""


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def probe(tool, tmp_path_factory):
    """Sends lines and arrays to a probe, which is built on first use."""
    folder = tmp_path_factory.mktemp("probes")

    def run(language, mode, *messages):
        if not (folder / language).exists():
            with chdir(folder):
                assert main(["harness", language]) == 0
                if language == "c":
                    Path("example.c").write_text(C_PROBE)
                    subprocess.run([tool("cc"), "-std=c99", *STRICT, *SANITIZED, "example.c", "-o", "c"], check=True)
                else:
                    Path("main.rs").write_text(RUST_PROBE)
                    subprocess.run([tool("rustc"), "--edition=2021", "-Dwarnings", "main.rs", "-o", "rust"], check=True)
        return subprocess.run([folder / language, mode], input=wire(*messages), capture_output=True)

    return run


def wire(*messages):
    return b"".join(f"{message}\n".encode() if isinstance(message, str) else bytes(message) for message in messages)


def f32(*values):
    return np.array(values, np.float32).tobytes()


def f64(*values):
    return np.array(values, np.float64).tobytes()


def i64(*values):
    return np.array(values, np.int64).tobytes()


def assert_exchange(probe, language, mode, *pairs):
    done = probe(language, mode, *(message for request, _ in pairs for message in request))
    assert (done.stderr, done.returncode) == (b"", 0)
    assert done.stdout == wire(*(message for _, reply in pairs for message in reply))


def build_changed_example(tool, old, new):
    source = (HARNESSES / "c/example.c").read_text()
    assert old in source
    Path("changed.c").write_text(source.replace(old, new))
    subprocess.run([tool("cc"), "-O2", "-I", HARNESSES / "c", "changed.c", "-lm"], check=True)
    return "exec:./a.out"


@pytest.mark.parametrize(("language", "compiler"), [("c", "cc"), ("rust", "rustc")])
def test_the_written_example_conforms_by_the_printed_commands(tool, capsys, language, compiler):
    tool(compiler)
    assert main(["harness", language, "it's here"]) == 0
    build, gate = capsys.readouterr().out.splitlines()[-2:]
    assert subprocess.run(build, shell=True, check=True, capture_output=True).stderr == b""
    report = adam_conformance.check(shlex.split(gate)[1].removeprefix("--impl="))
    assert (failed(report), report.verdict) == ([], "conforms")
    assert set(SCENARIOS) <= {result.name for result in report.with_status("passed")}


@pytest.mark.parametrize("flags", [("cc", "-std=c99"), ("c++", "-std=c++11", "-x", "c++")], ids=["c99", "c++11"])
def test_the_c_example_has_no_warnings(tool, flags):
    subprocess.run([tool(flags[0]), *flags[1:], *STRICT, "-c", HARNESSES / "c/example.c"], check=True)


def test_a_gradient_read_with_the_strides_of_the_parameter(tool):
    report = check_without(build_changed_example(tool, "x->grad_strides", "x->param_strides"))
    assert {result.clause for result in report.with_status("failed")} == {"layouts"}


def test_the_released_harness_still_conforms(tool):
    subprocess.run([tool("cc"), "-O2", *RELEASED.glob("*.c"), "-lm"], check=True)
    report = adam_conformance.check("exec:./a.out")
    assert (failed(report), report.verdict) == ([], "conforms")


def test_a_slow_program_does_not_time_out_on_a_long_run(tool):
    source = (ROOT / "examples/c/harness.c").read_text()
    slow = source.replace("adam_step(", "usleep(1000), adam_step(").replace(".get_state = get_state, .set_state", "//")
    Path("slow.c").write_text(f"#include <unistd.h>\n{slow}")
    subprocess.run([tool("cc"), "-I", ROOT / "examples/c", "slow.c", ROOT / "examples/c/adam.c", "-lm"], check=True)
    with closing(load_implementation("exec:./a.out", Options(timeout=2))) as subject:
        adapter = subject.build([np.zeros(1, np.float32)], lr=1.0, betas=(0.0, 0.0), eps=0.0, weight_decay=0.0)
        assert not hasattr(adapter, "set_state")
        assert adapter.repeat_step([np.ones(1, np.float32)], [np.zeros(1, np.float32)], 2500)[0] == -2500


@LANGUAGES
@pytest.mark.parametrize(
    ("mode", "abilities"),
    [
        ("kernel", "set_lr state groups absent checkpoints"),
        ("strided", "set_lr state groups absent checkpoints shapes strides"),
        ("bare", ""),
        ("library", "set_lr groups absent checkpoints owns_params"),
    ],
    ids=lambda text: text[:7],
)
def test_only_what_reaches_the_user_is_declared(probe, language, mode, abilities):
    words = probe(language, mode, "hello 1").stdout.decode().split()
    declared = dict(word.split("=", 1) for word in words[2:]).get("abilities", "")
    assert sorted(declared.replace(",", " ").split()) == sorted(abilities.split())


@LANGUAGES
@pytest.mark.parametrize(("dtype", "width"), [("float32", 4), ("float64", 8), ("bfloat16", 2), ("float16", 2)])
def test_a_kernel_in_each_dtype(probe, language, dtype, width):
    a, b, c, zero = (bytes([byte] * width) for byte in b"\xff\n \0")
    saved = i64(2, 2, 0) + f32(2, 0) + f64(0.5, 0)
    assert_exchange(
        probe,
        language,
        "kernel",
        ([f"new 3 {dtype} 0.1 0 0 -1 0 1 1"], ["error no such eps"]),
        ([f"new 3 {dtype} 0.1 0 0 0 0 2 1 0"], ["ok 0"]),
        (["group 3 0.1 0 0 -1 0 1 5"], ["error no such eps"]),
        (["group 3 nan 0 0 1e-08 0 1 1"], ["ok 0"]),
        (["get 3"], ["ok 32", bytes(32)]),
        (["step 3 0.5,0.25 2 110", a, b, zero, c], [f"ok {4 * width}", a, b, a, c]),
        (["save 3"], ["ok 48", saved]),
        ([f"set 3 {2**32 + 2}", f32(1, 2), f64(3, 4)], ["ok 0"]),
        (["get 3"], ["ok 32", i64(2**32 + 2), f32(1, 2), f64(3, 4)]),
        (["load 3 48", saved], ["ok 0"]),
        (["step 3 0.5,0.25 1 111", a, b, zero, c], [f"ok {4 * width}", a, b, a, b]),
        (["get 3"], ["ok 32", i64(3), f32(3, 1), f64(0.5, 0.25)]),
        (["step 3 2,2 1 111", a, b, zero, c], ["error too fast"]),
        ([f"new 3 {dtype} 0.1 0 0 0 0 1 0"], ["ok 0"]),
        (["step 3 0.5 1 1"], ["ok 0"]),
    )


@LANGUAGES
def test_a_library_with_its_own_object(probe, language):
    assert_exchange(
        probe,
        language,
        "library",
        (["new 0 float32 0.1 0 0 -1 0 1 1"], ["error no such eps"]),
        (["new 0 float32 0.1 0 0 0 0 2 1 1"], ["ok 0"]),
        (["new 1 float32 0.1 0 0 0 0 1 1"], ["ok 0"]),
        (["group 0 0.1 0 0 -1 0 1 1"], ["error no such eps"]),
        (["group 0 0.1 0 0 0 0 1 1"], ["ok 0"]),
        (["step 0 0.5,0.25 1 101", f64(1, 1, 1), f32(0, 7, 0)], ["ok 36", f64(1, 1, 1), f32(3.5, 7, 3.25)]),
        (["load 0 2", b"ab"], ["error not mine"]),
        (["load 0 1", b"\n"], ["ok 0"]),
        (["save 0"], ["ok 1", b"\n"]),
        (["save 1"], ["ok 1", b"\1"]),
    )


NEW = "new 0 float32 0.1 0 0 0 0"
MALFORMED = [
    ([""], "first word"),
    (["steps 0"], "first word"),
    ([b"hello 1"], "ends within a line"),
    (["hello\0 1"], "byte 0x00"),
    (["hello 1 2"], "nothing more"),
    (["x" * 2**21], "too long"),
    (["get 4"], "SLOT from 0 to 3"),
    (["get -1"], "SLOT from 0 to 3"),
    (["get 1"], "holds an optimizer"),
    (["new 0 float16 0.1 0 0 0 0 1 1"], "declared DTYPE"),
    (["new 0 float32 0.1 x"], "BETA1"),
    ([f"{NEW} 0"], "COUNT"),
    ([f"{NEW} {2**64}"], "COUNT"),
    ([f"{NEW} 2 1"], "SIZE"),
    ([f"{NEW} 1 -1"], "SIZE"),
    ([f"{NEW} 1 2x"], "SIZE"),
    ([f"{NEW} 1 {2**30}x{2**30}x{2**30}x0"], "2^30 elements"),
    ([f"{NEW} 2 {2**30} 1"], "2^30 elements"),
    (["step 0 0.1 0"], "REPEAT"),
    (["step 0 0.1 1 11"], "0 or 1"),
    (["step 0 0.1 1 1 -6 6"], "GRADS"),
    (["step 0 0.1 1 1 6 6 0,3 0,3,1"], "stride for each axis"),
    (["step 0 0.1 1 1 6 6 1,3,1 0,3,1"], "inside their buffers"),
    (["step 0 0.1 1 1 6 6 0,3,1 2,-3,1"], "inside their buffers"),
    ([f"step 0 0.1 1 1 6 6 0,{2**63 - 1},1 0,3,1"], "stride for each axis"),
    (["step 0 0.1 1 1 6 6 0,3,1 0,3,1", bytes(47)], "ends within a payload"),
    ([f"set 0 {2**63 - 1}"], "T from 0"),
    (["load 0 3", b"abc"], "checkpoint of these tensors"),
    (["load 0 56", i64(2**63 - 1), bytes(48)], "checkpoint of these tensors"),
]


@LANGUAGES
def test_malformed_input_ends_with_one_message(probe, language):
    for messages, cause in MALFORMED:
        done = probe(language, "strided", f"{NEW} 1 2x3", *messages)
        (message,) = done.stderr.decode().splitlines()
        assert (done.returncode, done.stdout, cause in message) == (2, b"ok 0\n", True), (message, cause)


@pytest.mark.parametrize(("language", "message"), [("c", b"both `save` and `load`"), ("rust", b"grads=float64")])
def test_an_inconsistent_declaration_is_named(probe, language, message):
    assert message in probe(language, "inconsistent", "hello 1").stderr


def test_a_write_past_the_end_is_named(probe):
    assert b"past the end of `params`" in probe("c", "kernel", f"{NEW} 1 1", "step 0 -1 1 1", f32(1, 1)).stderr


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(("language", "harness"), [("c", "adam_harness.h"), ("rust", "adam_harness.rs")])
def test_only_an_older_harness_is_replaced(language, harness):
    assert main(["harness", language]) == 0
    written = snapshot()
    Path(harness).write_bytes(written[Path(harness)][:500])
    assert (main(["harness", language]), snapshot()) == (0, written)


@pytest.mark.parametrize("obstacle", ["here/example.c", "here/adam_harness.h", "here"])
@pytest.mark.parametrize("kind", ["file", "dangling link"])
def test_nothing_is_written_if_a_file_of_the_user_is_in_the_way(capsys, obstacle, kind):
    Path(obstacle).parent.mkdir(exist_ok=True)
    if kind == "file":
        Path(obstacle).write_text("mine")
    else:
        Path(obstacle).symlink_to("nowhere")
    before = snapshot()
    assert (main(["harness", "c", "here"]), snapshot()) == (2, before)
    assert len(capsys.readouterr().err.splitlines()) == 1
