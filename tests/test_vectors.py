import json
import shutil

import jsonschema
import numpy as np
import pytest

from adam_conformance.cli import main
from adam_oracle import Adam, vector_files
from adam_oracle.catalogue import golden_cases
from adam_oracle.clauses import MUST
from adam_oracle.errors import InputError
from adam_oracle.formats import FORMATS
from adam_oracle.numbers import EXACT
from adam_oracle.precision import Precision
from adam_oracle.vector_files import SHIPPED
from zoo.dialects import speaking

DTYPES = pytest.mark.parametrize("dtype", FORMATS)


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


def test_a_changed_byte_is_found_and_named(tmp_path, capsys):
    folder = shutil.copytree(SHIPPED, tmp_path / "vectors")
    path = folder / "float32.json"
    path.write_bytes(path.read_bytes().replace(b"0.999", b"0.998", 1))
    assert main(["vectors", "check", str(folder)]) == 1
    assert "float32.json" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"float32\.json .* corrupt"):
        vector_files.load("float32", folder)


def test_export_overwrites_no_file_of_the_users(tmp_path, capsys):
    (tmp_path / "manifest.json").write_text("mine")
    assert main(["vectors", "export", str(tmp_path), "--dtype=float16"]) == 2
    assert "choose another folder" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
