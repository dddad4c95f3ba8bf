"""Whole processes: the gate through each interface, and the vector tool."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import Process, Row, medians

ROOT = Path(__file__).parent.parent
ONE_STEP = {
    "numpy": "import numpy as np; g = np.ones(3); -1e-3 * g / (np.sqrt(g * g) + 1e-8)",
    "torch": "import torch; p = torch.zeros(3); p.grad = torch.ones(3); torch.optim.AdamW([p]).step()",
    "jax": "import jax.numpy as np, optax; o = optax.adamw(1e-3); p = np.ones(3); o.update(p, o.init(p), p)",
}
GOALS = {"numpy": "≤ 6×", "torch": "≤ 1.6×", "jax": "≤ 4×"}
# Each library's 8-bit and 32-bit optimizer, and the exit status of both.
QUANTISED = {"bitsandbytes.optim": ("AdamW8bit", "AdamW", 0), "torchao.optim": ("AdamW8bit", "_AdamW", 1)}


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def tool(name: str, *args: object, status: int = 0) -> Process:
            return Process([Path(sys.executable).with_name(name), *args], folder, status)

        def row(what: str, ours: Process, baseline: str, theirs: Process, goal: str = "", rounds: int = 5) -> Row:
            times = medians(ours, theirs, rounds)
            return Row(what, baseline, *times, goal, f"{max(ours.megabytes - theirs.megabytes, 0):.0f} MB")

        starts = {name: tool("python", "-c", f"import pytest; {code}") for name, code in ONE_STEP.items()}
        for name, start in starts.items():
            yield row(f"`--impl={name}`", tool("pytest", f"--impl={name}"), f"one {name} step", start, GOALS[name], 9)

        subprocess.run(["cc", "-O2", *(ROOT / "examples/c").glob("*.c"), "-lm"], cwd=folder, check=True)
        smallest = f"--impl={ROOT}/examples/numpy_adapter.py:MyAdam"
        reports = [f"--adam-report=report.{suffix}" for suffix in ("json", "md", "html")]
        beside_numpy = {
            "the C example": (tool("pytest", "--impl=exec:./a.out"), "≤ 3×"),
            "the smallest adapter: 76,000 real steps": (tool("pytest", smallest), ""),
            "both 16-bit formats": (tool("pytest", "--impl=numpy", "--adam-dtype=bfloat16,float16"), ""),
            "a failing run, diagnosed": (tool("pytest", "--impl=numpy", "--adam-dialect=eps-hat", status=1), ""),
            "all three reports": (tool("pytest", "--impl=numpy", *reports), ""),
            "`--adam-depth=quick`": (tool("pytest", "--impl=numpy", "--adam-depth=quick"), ""),
            "`adam-conformance check numpy`": (tool("adam-conformance", "check", "numpy"), ""),
        }
        for what, (ours, goal) in beside_numpy.items():
            yield row(what, ours, "`--impl=numpy`", tool("pytest", "--impl=numpy"), goal)
        dialect = tool("pytest", "--impl=torch.optim:Adam", "--adam-dialect=l2")
        yield row("torch under a dialect: live oracle", dialect, "one torch step", starts["torch"])
        plain = tool("pytest", "--impl=torch")
        yield row(
            "`--adam-ranks=2`", tool("pytest", "--impl=torch", "--adam-ranks=2"), "`--impl=torch`", plain, "< 10×", 1
        )
        for library, (quantised, wide, status) in QUANTISED.items():
            ours = tool("pytest", f"--impl={library}:{quantised}", "--adam-precision=quantised", status=status)
            theirs = tool("pytest", f"--impl={library}:{wide}", "--adam-dtype=float32", status=status)
            yield row(f"`{library}:{quantised}`", ours, f"its `{wide}`, in float32", theirs, "≤ 2×", 3)
        deep = tool("pytest", "--impl=numpy", "--adam-depth=deep")
        yield row("`--adam-depth=deep`", deep, "`--impl=numpy`", tool("pytest", "--impl=numpy"), rounds=1)
        for what, dtypes in (("one dtype", "float32"), ("all four dtypes", "")):
            export = tool("adam-conformance", "vectors", "export", "vectors", f"--dtype={dtypes}")
            yield row(f"generating vectors, {what}", export, "one numpy step", starts["numpy"], "< 30 s")
