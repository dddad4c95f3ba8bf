"""The JSON form of the vectors, which docs/vectors.md and schema.json describe."""

import hashlib
import json
from collections.abc import Callable, Iterable
from decimal import Context
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from adam_oracle.cases import Case, Inputs, Start
from adam_oracle.catalogue import golden_cases
from adam_oracle.dialects import Dialect
from adam_oracle.equations import Settings
from adam_oracle.errors import InputError
from adam_oracle.formats import as_ratio
from adam_oracle.numbers import FAST
from adam_oracle.precision import Precision
from adam_oracle.solve import QUANTITIES, Expected, Vector, solve

FORMAT_VERSION = 1
DIGITS = 40
SHIPPED = Path(str(files("adam_vectors")))
MANIFEST, SCHEMA = "manifest.json", "schema.json"


def generate(
    precisions: Iterable[Precision], dialect: Dialect, progress: Callable[[str], None] = lambda line: None
) -> dict[str, bytes]:
    """The content of each file of a vector folder."""
    contents = {SCHEMA: (SHIPPED / SCHEMA).read_bytes()}
    for precision in precisions:
        solved = (_judgeable(solve(case, dialect, precision)) for case in golden_cases(precision))
        vectors = [vector for vector in solved if vector.conclusive.any()]
        name = precision.params.name
        header = {
            "format_version": FORMAT_VERSION,
            "dtype": name,
            "dialect": sorted(dialect),
            "precision": precision.words,
        }
        cases = ",\n".join(_dump(_encode(vector)) for vector in vectors)
        contents[f"{name}.json"] = f'{_dump(header)[:-1]},"cases":[\n{cases}\n]}}\n'.encode()
        progress(f"{name}: {len(vectors)} cases, {sum(v.conclusive.size for v in vectors)} element-steps")
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    manifest = json.dumps({"format_version": FORMAT_VERSION, "sha256": hashes}, indent=2)
    return contents | {MANIFEST: f"{manifest}\n".encode()}


def load(dtype: str, folder: Path = SHIPPED) -> dict[str, Vector]:
    path = folder / f"{dtype}.json"
    try:
        manifest, content = json.loads((folder / MANIFEST).read_bytes()), path.read_bytes()
        if manifest["format_version"] != FORMAT_VERSION:
            raise ValueError(f"format version {manifest['format_version']} is not {FORMAT_VERSION}")
        if hashlib.sha256(content).hexdigest() != manifest["sha256"][path.name]:
            raise ValueError(f"its hash is not the one in {MANIFEST}")
        return {case["id"]: _decode(case) for case in json.loads(content)["cases"]}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"the vector file {path} or its manifest is missing or corrupt ({error}); "
            "reinstall adam-conformance, or run `adam-conformance vectors generate`"
        ) from None


def _judgeable(vector: Vector) -> Vector:
    """Without the lanes that leave the model's domain, so that every interval in a file is finite."""
    finite = np.all([np.isfinite(expected.hi).all(axis=0) for expected in vector.expected.values()], axis=0)
    kept = vector.select(np.flatnonzero(finite))
    # Lanes at rest are no stand-in for lanes that were dropped.
    at_rest = not any(inputs.grads.any() for inputs in kept.case.steps)
    return kept if finite.all() or not at_rest else vector.select(np.arange(0))


def _dump(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _listed(values: Any) -> Any:
    return None if values is None else values.tolist()


def _decimal(value: Any) -> str:
    """Correctly rounded, with ties to even. mpmath's own printing breaks ties differently from release to release."""
    return f"{Context(prec=DIGITS).divide(*as_ratio(value)):.{DIGITS - 1}e}" if value else "0"


def _encode(vector: Vector) -> dict[str, Any]:
    case = vector.case

    def results(expected: Expected, i: int) -> dict[str, Any]:
        exact = list(map(_decimal, expected.exact[i]))
        return {"exact": exact, "lo": expected.lo[i].tolist(), "hi": expected.hi[i].tolist()}

    start = case.start
    return {
        "id": case.id,
        "clause": case.clause,
        "catches": case.catches,
        **case.settings._asdict(),
        "start": {"t": start.t, "m": _listed(start.m), "v": _listed(start.v)} if start.t else None,
        "steps": [
            {
                "lr": inputs.lr,
                "grads": inputs.grads.tolist(),
                "params": _listed(inputs.params),
                "expected": {name: results(vector.expected[name], i) for name in QUANTITIES},
                "conclusive": vector.conclusive[i].tolist(),
            }
            for i, inputs in enumerate(case.steps)
        ],
    }


def _decode(case: dict[str, Any]) -> Vector:
    steps, start = case["steps"], case["start"]

    def expected(name: str) -> Expected:
        exact, lo, hi = ([step["expected"][name][key] for step in steps] for key in ("exact", "lo", "hi"))
        strings = np.array(exact, object)
        return Expected(strings, strings.astype(np.float64), FAST.array(lo), FAST.array(hi))

    inputs = tuple(
        Inputs(step["lr"], FAST.array(step["grads"]), step["params"] and FAST.array(step["params"])) for step in steps
    )
    return Vector(
        Case(
            case["id"],
            case["catches"],
            Settings(case["lr"], tuple(case["betas"]), case["eps"], case["weight_decay"]),
            inputs,
            Start(start["t"], FAST.array(start["m"]), FAST.array(start["v"])) if start else Start(),
        ),
        {name: expected(name) for name in QUANTITIES},
        np.array([step["conclusive"] for step in steps]),
    )
