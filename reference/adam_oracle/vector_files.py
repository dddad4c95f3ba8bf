"""The JSON form of the vectors, which docs/vectors.md and schema.json describe."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from decimal import Context
from enum import Enum, auto
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from adam_oracle.cases import Case, Inputs, Start
from adam_oracle.catalogue import golden_cases
from adam_oracle.compact import compacted, read_picks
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


class Manifest(NamedTuple):
    format_version: int
    sha256: dict[str, str]  # by file name

    def encoded(self) -> bytes:
        return f"{json.dumps(self._asdict(), indent=2)}\n".encode()

    def vouches_for(self, name: str, content: bytes) -> bool:
        return self.sha256.get(name) == _hash(content)


def read_manifest(folder: Path) -> Manifest:
    """Raises OSError where there is none, and ValueError where it is not one of ours."""
    match json.loads((folder / MANIFEST).read_bytes()):
        case {"format_version": int(version), "sha256": {"schema.json": str()} as hashes}:
            return Manifest(version, hashes)
    raise ValueError("it lacks a format version or the hashes")


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Variant(NamedTuple):
    """How an export departs from the shipped vectors, beyond what a file's first line says."""

    compact: bool = False
    eps: float | None = None  # for an optimizer in which it is built in
    betas: tuple[float, float] | None = None

    def vectors(self, precision: Precision, dialect: Dialect) -> Iterator[Vector]:
        fixed: dict[str, Any] = {
            name: value for name, value in (("eps", self.eps), ("betas", self.betas)) if value is not None
        }
        picks = read_picks() if self.compact else None
        for case in golden_cases(precision):
            if picks is None or case.id in picks:
                vector = solve(replace(case, settings=case.settings._replace(**fixed).validated()), dialect, precision)
                vector = _judgeable(vector if picks is None else compacted(vector, picks[case.id]))
                if vector.conclusive.any():
                    yield vector


def generate(
    precisions: Iterable[Precision],
    dialect: Dialect,
    variant: Variant = Variant(),  # noqa: B008 (immutable)
    progress: Callable[[str], None] = lambda line: None,
) -> dict[str, bytes]:
    """The content of each file of a vector folder."""
    contents = {SCHEMA: (SHIPPED / SCHEMA).read_bytes()}
    for precision in precisions:
        vectors = list(variant.vectors(precision, dialect))
        name = precision.params.name
        header = {
            "format_version": FORMAT_VERSION,
            "dtype": name,
            "dialect": sorted(dialect),
            "precision": precision.words,
        }
        cases = ",\n".join(_dump(_encode(vector)) for vector in vectors)
        if variant.compact:  # a line for each step, so that a change can be reviewed
            cases = cases.replace('{"lr":', '\n{"lr":')
        contents[f"{name}.json"] = f'{_dump(header)[:-1]},"cases":[\n{cases}\n]}}\n'.encode()
        progress(f"{name}: {len(vectors)} cases, {sum(v.conclusive.size for v in vectors)} element-steps")
    manifest = Manifest(FORMAT_VERSION, {name: _hash(content) for name, content in contents.items()})
    return contents | {MANIFEST: manifest.encoded()}


def load(dtype: str, folder: Path = SHIPPED, quantities: tuple[str, ...] = QUANTITIES) -> dict[str, Vector]:
    path = folder / f"{dtype}.json"
    try:
        manifest, content = read_manifest(folder), path.read_bytes()
        if manifest.format_version != FORMAT_VERSION:
            raise ValueError(f"format version {manifest.format_version} is not {FORMAT_VERSION}")
        if not manifest.vouches_for(path.name, content):
            raise ValueError(f"its hash is not the one in {MANIFEST}")
        return {case["id"]: _decode(case, quantities) for case in json.loads(content)["cases"]}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"the vector file {path} or its manifest is missing or corrupt ({error}); "
            "reinstall adam-conformance, or run `adam-conformance vectors generate`"
        ) from None


class Mismatch(Enum):
    """Why a file of a folder is not what the oracle gives."""

    MISSING = auto()
    DAMAGED = auto()
    UNVOUCHED = auto()  # damaged or from another version: without a manifest, there is no telling
    LINE_ENDS = auto()
    OTHER_OPTIONS = auto()
    OTHER_VERSION = auto()


def mismatches(folder: Path, contents: dict[str, bytes]) -> Iterator[tuple[str, Mismatch]]:
    """Each way in which a file of the folder departs from `contents`, which `generate` gave."""
    found = {}
    for name in contents:
        if (folder / name).is_file():
            content = (folder / name).read_bytes()
            found[name] = content.replace(b"\r\n", b"\n")
            if found[name] != content:
                yield name, Mismatch.LINE_ENDS
    try:
        manifest = read_manifest(folder)
    except (FileNotFoundError, ValueError):
        manifest = None
    files = {name: content for name, content in contents.items() if name != MANIFEST}

    if manifest is None:
        yield MANIFEST, Mismatch.DAMAGED if MANIFEST in found else Mismatch.MISSING
    elif manifest.format_version != FORMAT_VERSION:
        yield MANIFEST, Mismatch.OTHER_VERSION
    elif manifest.encoded() != found[MANIFEST] or any(
        found.get(name) == content and name in manifest.sha256 and not manifest.vouches_for(name, content)
        for name, content in files.items()
    ):
        yield MANIFEST, Mismatch.DAMAGED
    elif manifest.sha256.keys() != files.keys():
        yield MANIFEST, Mismatch.OTHER_OPTIONS

    for name, content in files.items():
        if found.get(name) == content or (manifest and name not in manifest.sha256):
            continue  # right, or of a dtype that was not exported
        if name not in found:
            yield name, Mismatch.MISSING
        elif manifest is None:
            yield name, Mismatch.UNVOUCHED
        elif not manifest.vouches_for(name, found[name]):
            yield name, Mismatch.DAMAGED
        else:
            yield name, Mismatch.OTHER_VERSION if _options(found[name]) == _options(content) else Mismatch.OTHER_OPTIONS


def _options(content: bytes) -> list[bytes]:
    """The dialect and the precision in a file's first line."""
    return re.findall(rb'"(?:dialect|precision)":\[.*?]', content.partition(b"\n")[0])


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


def _decode(case: dict[str, Any], quantities: tuple[str, ...]) -> Vector:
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
        {name: expected(name) for name in quantities},
        np.array([step["conclusive"] for step in steps]),
    )
