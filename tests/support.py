"""What several test modules share."""

import json
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import Options

ROOT = Path(__file__).parent.parent
# Leaving checks out can only let a fault through, so a failure without these is a failure with them.
REPORTS = ("--adam-report=r.json", "--junitxml=junit.xml")
SLOW_CHECKS = ("step-count/long-run",)


def check_without(implementation, skipped=SLOW_CHECKS, **options):
    with closing(Gate(implementation, Options(**options))) as gate:
        return gate.report([gate.run(id) for id in gate.ids if not id.endswith(skipped)])


def failed(report):
    return [f"{result.id}: {result.message}" for result in report.with_status("failed")] + report.problems


def causes(report):
    return [finding.id for finding in report.findings]


def run_pytest(folder, *args, env=None, program="pytest"):
    """A real process, as a user starts it. Returns its exit status and all that it printed."""
    command = [str(Path(sys.executable).with_name(program)), *map(str, args)]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")


def adapter_source(prelude="", *, before_step="pass", factor="1"):
    """A file with the class Adam: the built-in one, but for a statement before each step and a factor on α."""
    return (
        "import ctypes, os, sys, time\nfrom adam_conformance.adapters.numpy_adamw import NumpyAdamW\n"
        f"{prelude}\nclass Adam(NumpyAdamW):\n    dtypes = ('float32',)\n"
        f"    def step(self, grads, params):\n        {before_step}\n"
        "        new = super().step(grads, params)\n"
        f"        factor = new[0].dtype.type({factor})\n"
        "        return new if factor == 1 else [p + (n - p) * factor for n, p in zip(new, params)]\n"
    )


def verdicts_of(folder):
    """What r.json and junit.xml say."""
    junit = ElementTree.parse(folder / "junit.xml")
    return json.loads((folder / "r.json").read_text())["verdict"], bool(
        junit.findall(".//failure") + junit.findall(".//error")
    )
