"""Runs the gate and the confirming scripts. Each result is cached by its inputs."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

Record = dict[str, Any]

HERE = Path(__file__).parent
# All that is fetched, built or cached lives in the virtual environment.
BIN, WORK = Path(sys.prefix, "bin"), Path(sys.prefix, "scoreboard")
NATIVE, MODULES = WORK / "native", WORK / "node_modules"
ENVIRONMENT = os.environ | {
    "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    "NODE_PATH": str(MODULES),
    "TORCH_EXTENSIONS_DIR": str(WORK / "extensions"),
    "OMP_NUM_THREADS": "1",
    "KERAS_BACKEND": "torch",
    "USE_TF": "0",  # transformers would import it
    "PYTHONDONTWRITEBYTECODE": "1",
}
TARGETS = tomllib.loads((HERE / "pyproject.toml").read_text("utf-8"))["tool"]["adam-conformance"]["targets"]


def _run(words: list[Any], statuses: tuple[int, ...] = (0,)) -> str:
    done = subprocess.run(words, cwd=HERE, env=ENVIRONMENT, capture_output=True, text=True)
    if done.returncode not in statuses:
        command = shlex.join(map(str, words))
        raise SystemExit(f"{command} ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def _cached(name: str, inputs: object, compute: Callable[[], Any]) -> Any:
    key = hashlib.sha256(json.dumps([sys.version, inputs]).encode()).hexdigest()
    path = WORK / "cache" / f"{name}.json"
    if path.exists() and (kept := json.loads(path.read_bytes()))["key"] == key:
        return kept["result"]
    print(name, flush=True)
    result = compute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"key": key, "result": result}))
    return result


@cache
def _product() -> list[str]:
    """The hashes of the installed suite's files."""
    return sorted(file.hash.value for file in distribution("adam-conformance").files or [] if file.hash)


@cache
def package_version(package: str) -> str:
    registry, _, name = package.partition(":")
    if registry == "npm":
        return json.loads((MODULES / name / "package.json").read_bytes())["version"]
    if registry == "conda-forge":
        return json.loads(next(NATIVE.glob(f"conda-meta/{name}-[0-9]*.json")).read_bytes())["version"]
    if registry == "Debian":
        return _run(["dpkg-query", "--show", "--showformat=${Version}", name])
    return version(name)


def _versions(library: Record) -> list[str]:
    """The library's own, and those of the frameworks that many stand on."""
    return [package_version(each) for each in (library["package"], "PyPI:torch", "PyPI:jax", "PyPI:numpy")]


def _compile(library: Record, source: Path, program: Path) -> None:
    _run([BIN / "adam-conformance", "harness", "c", WORK / "harness"])
    paths = [f"-I{WORK}/harness", f"-I{NATIVE}/include", f"-L{NATIVE}/lib", f"-Wl,-rpath,{NATIVE}/lib"]
    _run(["c++", "-std=c++17", "-O2", source, "-o", program, *paths, *library.get("flags", [])])


def gate(library: Record, name: str) -> Record:
    """The JSON report of one target."""
    target = TARGETS[name]
    glue = [HERE / path for path in (*re.findall(r"glue/[\w.-]+", str(target)), *library.get("glue", []))]

    def compute() -> Record:
        if library["language"] in ("C", "C++"):
            _compile(library, glue[0], BIN / target["impl"].removeprefix("exec:").split()[0])
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "report.json")
            _run([BIN / "adam-conformance", "check", "--target", name, "--report", path], statuses=(0, 1))
            return json.loads(path.read_bytes())

    sources = [path.read_text("utf-8") for path in glue]
    return _cached(name, [target, sources, library.get("flags"), _versions(library), _product()], compute)


def confirm(library: Record, script: Path) -> str:
    """The last line that the script prints."""
    source = script.read_text("utf-8")
    if re.search(r"adam_(conformance|oracle|vectors|harness)|\bglue\b", source):
        raise SystemExit(f"{script} must not use the suite")

    def compute() -> str:
        with tempfile.TemporaryDirectory() as folder:
            if script.suffix == ".cpp":
                _compile(library, script, program := Path(folder, "program"))
                return _run([program]).splitlines()[-1]
            return _run([sys.executable if script.suffix == ".py" else "node", script]).splitlines()[-1]

    return _cached(f"{script.parent.name}.{script.stem}", [source, library.get("flags"), _versions(library)], compute)
