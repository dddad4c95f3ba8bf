import json
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from adam_conformance.cli import main
from adam_oracle import Adam, vector_files
from adam_oracle.catalogue import golden_cases
from adam_oracle.clauses import MUST
from adam_oracle.dialects import PLAIN
from adam_oracle.errors import InputError
from adam_oracle.formats import FLOAT16, FORMATS
from adam_oracle.numbers import EXACT
from adam_oracle.precision import Precision
from adam_oracle.solve import solve
from adam_oracle.vector_files import SHIPPED
from zoo import FullAdam
from zoo.dialects import speaking
from zoo.vectors import ARITHMETIC, first_wrong_steps

DTYPES = pytest.mark.parametrize("dtype", FORMATS)
# Release 0.1.0's schema and two of its float16 cases, byte for byte, with a manifest in its form.
RELEASED = Path(__file__).parent / "released/vectors-0.1.0"


def read(path):
    return json.loads(path.read_bytes())


def test_the_shipped_files_are_what_the_oracle_gives_and_small():
    assert main(["vectors", "check"]) == 0
    assert sum(path.stat().st_size for path in SHIPPED.glob("*.json")) < 5_000_000


def test_the_schema_holds_and_is_closed():
    validator, document = jsonschema.Draft202012Validator(read(SHIPPED / "schema.json")), read(SHIPPED / "float32.json")
    validator.validate(document)
    document["cases"] = [document["cases"][0] | {"tolerance": 1}]
    assert not validator.is_valid(document)


@DTYPES
def test_inputs_and_interval_ends_are_exact_in_their_dtype(dtype):
    for vector in vector_files.load(dtype).values():
        assert vector.case.clause in MUST
        inputs = [values for step in vector.case.steps for values in step[1:] if values is not None]
        for values in (*inputs, *(end for expected in vector.expected.values() for end in expected[2:])):
            assert np.array_equal(values.astype(FORMATS[dtype].dtype).astype(np.float64), values)


@DTYPES
def test_doing_nothing_fails_every_case_that_moves(dtype):
    for id, vector in vector_files.load(dtype).items():
        _, nearest, lo, hi = vector.expected["params"]
        unmoved = []
        for step in vector.case.steps:
            unmoved.append(unmoved[-1] if step.params is None else step.params)
        assert np.array_equal(nearest, unmoved) or not ((lo <= unmoved) & (unmoved <= hi)).all(), id


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_no_case_is_lost_in_the_default_dtypes(dtype):
    assert list(vector_files.load(dtype)) == [case.id for case in golden_cases(Precision.uniform(FORMATS[dtype]))]


def test_exact_results_have_forty_right_digits():
    case = next(case for case in read(SHIPPED / "float64.json")["cases"] if case["id"] == "update/lanes")
    adam = Adam(case["lr"], case["betas"], case["eps"], case["weight_decay"], bits=512)
    for step in case["steps"]:
        for written, due in zip(
            step["expected"]["params"]["exact"], adam.step(step["grads"], step["params"]), strict=True
        ):
            assert abs(EXACT.scalar(written) / due - 1) < 1e-39


def test_an_export_holds_a_dialect_with_nothing_but_json(tmp_path):
    assert main(["vectors", "export", str(tmp_path), "--dialect=eps-hat,l2", "--dtype=float64"]) == 0
    document = read(tmp_path / "float64.json")
    assert document["dialect"] == ["eps-hat", "l2"]

    def passes(adapter, case):
        step = case["steps"][0]
        optimizer = adapter([np.array(step["params"])], **{k: case[k] for k in ("lr", "betas", "eps", "weight_decay")})
        (result,), interval = (
            optimizer.step([np.array(step["grads"])], [np.array(step["params"])]),
            step["expected"]["params"],
        )
        return ((interval["lo"] <= result) & (result <= interval["hi"])).all()

    fresh = [case for case in document["cases"] if not case["start"]]
    assert all(passes(speaking(document["dialect"]), case) for case in fresh)
    assert not all(passes(speaking([]), case) for case in fresh)


def test_the_files_of_the_first_release_stay_readable():
    jsonschema.validate(read(RELEASED / "float16.json"), read(SHIPPED / "schema.json"))
    fresh, started = vector_files.load("float16", RELEASED).values()
    assert (fresh.case.id, started.case.start.t) == ("accuracy/memoryless", 254)
    for vector in (fresh, started):
        for name, now in solve(vector.case, PLAIN, Precision.uniform(FLOAT16)).expected.items():
            assert np.array_equal(vector.expected[name].nearest, now.nearest)


def replacing(name, old, new):
    def change(folder):
        content = (folder / name).read_bytes()
        assert old in content
        (folder / name).write_bytes(content.replace(old, new, 1))

    return change


def writing(name, content):
    return lambda folder: (folder / name).write_bytes(content)


def removing(name):
    return lambda folder: (folder / name).unlink()


def as_released(folder):
    shutil.copytree(RELEASED, folder, dirs_exist_ok=True)


def with_crlf(folder):
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))


def exported(*options):
    return lambda folder: main(["vectors", "export", str(folder), "--dtype=float16", *options])


CHANGED_BYTE = replacing("float16.json", b"0.125", b"0.126")
OTHER_VERSION = "Intact, but written by another version of adam-conformance, or with another --compact,"
LINE_ENDS = "Line ends converted to CRLF, as git does on Windows: schema.json, float16.json, manifest.json."
CHANGES = {
    "another version": ([as_released], [OTHER_VERSION]),
    "another format": ([replacing("manifest.json", b": 1,", b": 2,")], ["Intact, but written by another version"]),
    "a changed byte": ([CHANGED_BYTE], ["Damaged or edited: float16.json."]),
    "another version, damaged": ([as_released, CHANGED_BYTE], ["Damaged or edited: float16.json."]),
    "no file": ([removing("float16.json")], ["Missing: float16.json."]),
    "no schema": ([removing("schema.json")], ["Missing: schema.json."]),
    "no folder": ([shutil.rmtree], ["Missing: manifest.json, schema.json, float16.json."]),
    "no manifest": ([removing("manifest.json")], ["Missing: manifest.json."]),
    **{
        f"a manifest of {content!r}": ([writing("manifest.json", content)], ["Damaged or edited: manifest.json."])
        for content in (b"", b"[]", b"\xff\xfe\xfd", b'{"format_version": 1, "sha256": 3}')
    },
    "a wrong hash": (
        [replacing("manifest.json", b'16.json": "', b'16.json": "0')],
        ["Damaged or edited: manifest.json."],
    ),
    "another version, no manifest": (
        [as_released, removing("manifest.json")],
        ["Missing: manifest.json.", "Different, with no manifest to tell why: float16.json."],
    ),
    "line ends": ([with_crlf], [LINE_ENDS]),
    "another version, line ends": ([as_released, with_crlf], [LINE_ENDS, OTHER_VERSION]),
    "another dialect": ([exported("--dialect=l2")], ["Exported with other options: float16.json."]),
    "another precision": ([exported("--precision=m=float32")], ["Exported with other options: float16.json."]),
    "more dtypes": ([exported("--dtype=bfloat16")], ["Exported with other options: manifest.json."]),
}


@pytest.fixture(scope="module")
def float16_files():
    return vector_files.generate([Precision.uniform(FLOAT16)], PLAIN)


@pytest.mark.parametrize(("changes", "said"), CHANGES.values(), ids=CHANGES)
def test_check_says_what_is_wrong_and_export_mends_it(changes, said, float16_files, tmp_path, capsys, monkeypatch):
    check, export = (["vectors", action, str(tmp_path), "--dtype=float16"] for action in ("check", "export"))
    for name, content in float16_files.items():
        (tmp_path / name).write_bytes(content)
    for change in changes:
        change(tmp_path)
    monkeypatch.setattr(vector_files, "generate", lambda *args, **kwargs: float16_files)  # solved once for all
    assert main(check) == 1
    _, *lines = capsys.readouterr().err.splitlines()
    assert [line.strip()[: len(start)] for line, start in zip(lines, said, strict=True)] == said
    assert (main(export), main(check)) == (0, 0)


def test_a_damaged_file_is_not_loaded(tmp_path):
    as_released(tmp_path)
    CHANGED_BYTE(tmp_path)
    with pytest.raises(InputError, match=r"float16\.json .* corrupt"):
        vector_files.load("float16", tmp_path)


def test_export_overwrites_no_file_of_the_users(tmp_path, capsys):
    (tmp_path / "manifest.json").write_text("mine")
    assert main(["vectors", "export", str(tmp_path), "--dtype=float16"]) == 2
    assert "choose another folder" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_compact_export_is_small_and_catches_what_the_full_set_does(dtype, tmp_path):
    options = [str(tmp_path), "--compact", f"--dtype={dtype}"]
    assert main(["vectors", "export", *options]) == main(["vectors", "check", *options]) == 0
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 100_000
    assert max(map(len, (tmp_path / f"{dtype}.json").read_text().splitlines())) < 5000
    jsonschema.validate(read(tmp_path / f"{dtype}.json"), read(RELEASED / "schema.json"))

    def is_caught(adapter, vectors):
        return any(first_wrong_steps(adapter, vector, dtype).any() for vector in vectors.values())

    compact, full = vector_files.load(dtype, tmp_path), vector_files.load(dtype)
    missed = [name for name, adapter in ARITHMETIC.items() if not is_caught(adapter, compact)]
    assert [name for name in missed if is_caught(ARITHMETIC[name], full)] == []
    assert not is_caught(FullAdam, compact)


def test_an_export_for_built_in_settings_has_no_others(tmp_path):
    fixed = ["--fixed-eps=1e-7", "--fixed-betas=0.9,0.999", "--dtype=float32"]
    assert main(["vectors", "export", str(tmp_path), *fixed]) == 0
    vectors = vector_files.load("float32", tmp_path).values()
    assert ({vector.case.settings[1:3] for vector in vectors}, len(vectors) > 80) == ({((0.9, 0.999), 1e-7)}, True)
    assert not any(first_wrong_steps(FullAdam, vector, "float32").any() for vector in vectors)
    assert any(first_wrong_steps(ARITHMETIC["EpsHat"], vector, "float32").any() for vector in vectors)
    assert main(["vectors", "export", str(tmp_path), "--fixed-betas=0.9,1"]) == 2
