"""What several test modules share."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import Options

ROOT = Path(__file__).parent.parent
# Leaving checks out can only let a fault through, so a failure without these is a failure with them.
SLOW_CHECKS = ("step-count/long-run",)


def check_without(implementation, skipped=SLOW_CHECKS, **options):
    with closing(Gate(implementation, Options(**options))) as gate:
        return gate.report([gate.run(id) for id in gate.ids if not id.endswith(skipped)])


def failed(report):
    return [f"{result.id}: {result.message}" for result in report.with_status("failed")] + report.problems


def causes(report):
    return [finding.id for finding in report.findings]


def run_pytest(folder, *args, env=None):
    """A real pytest process, as a user starts it. Returns its exit status and all that it printed."""
    command = [str(Path(sys.executable).with_name("pytest")), *map(str, args)]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr
