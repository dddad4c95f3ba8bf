"""The long runs behind docs/faults.md: soundness on 10^8 element-steps, and catch rates. `tox -e soundness`."""

import itertools
import sys
from collections import Counter
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch

from adam_conformance import check
from adam_oracle.formats import FLOAT32
from adam_oracle.numbers import FAST
from adam_oracle.precision import Precision

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from soundness import hostile_case, shares_of_bound
from zoo import BROKEN, CORRECT

ELEMENT_STEPS = 10**8


def soundness() -> None:
    total, violations, worst = 0, 0, 0.0
    precision = Precision.uniform(FLOAT32)
    for seed, adapter in enumerate(itertools.cycle(CORRECT.values())):
        given_state = hasattr(adapter, "set_state") and seed // len(CORRECT) % 2
        case = hostile_case(seed, precision, lanes=2000, steps=12, given_state=given_state)
        for quantity, _, shares, _ in shares_of_bound(adapter, case, precision, FAST):
            total += shares.size if quantity == "params" else 0  # a shown m and v are judged, but not counted again
            violations += int(np.count_nonzero(~(shares <= 1)))
            worst = max(worst, shares.max(initial=0))
        if total >= ELEMENT_STEPS:
            print(
                f"{total:,} float32 element-steps at {seed + 1:,} settings: {violations} violations, worst {worst:.4f}"
            )
            return


def passes_assert_close(adapter: Any, dtype: str) -> bool:
    """The usual test: 100 steps on one random vector beside torch, at the default tolerances."""
    random = np.random.default_rng(0)
    params = [random.standard_normal(1000).astype(dtype)]
    reference = torch.tensor(params[0])
    settings: dict[str, Any] = {"lr": 1e-3, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.01}
    theirs = torch.optim.AdamW([reference], **settings)
    try:
        ours = adapter(params, **settings)
        for _ in range(100):
            reference.grad = torch.tensor(grads := random.standard_normal(1000).astype(dtype))
            theirs.step()
            params = ours.step([grads], params)
        torch.testing.assert_close(torch.tensor(params[0]), reference)
    except Exception:  # a crash fails that test too
        return False
    return True


def verdicts(name: str) -> tuple[str, bool, bool]:
    """Its kind, and whether the whole gate and the usual test each get it right in every dtype."""
    adapter = (BROKEN | CORRECT)[name]
    dtypes, should_pass = getattr(adapter, "wrong_in", ("float32", "float64")), name in CORRECT
    with np.errstate(all="ignore"):
        usual = all(passes_assert_close(adapter, dtype) == should_pass for dtype in dtypes)
    return getattr(adapter, "kind", "correct"), all(check(adapter, dtypes=[d]).ok == should_pass for d in dtypes), usual


def catch_rates() -> None:
    with get_context("spawn").Pool() as pool:
        outcomes = pool.map(verdicts, [*BROKEN, *CORRECT], chunksize=1)
    print("| kind | optimizers | the gate is right | `assert_close` is right |")
    for kind, count in Counter(kind for kind, _, _ in outcomes).items():
        ours, usual = (sum(outcome[i] for outcome in outcomes if outcome[0] == kind) for i in (1, 2))
        print(f"| {kind} | {count} | {ours} | {usual} |")


if __name__ == "__main__":
    soundness()
    catch_rates()
