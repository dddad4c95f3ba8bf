"""Hypothesis draws settings and histories, the live oracle judges them, and a failure is shrunk."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from adam_conformance.bench import Bench
from adam_conformance.checks.trial import Check, Trial
from adam_conformance.outcomes import Crash, Failure
from adam_oracle.cases import Case, Inputs
from adam_oracle.equations import Settings
from adam_oracle.formats import FLOAT16
from adam_oracle.histories import exact_in
from adam_oracle.precision import Precision

_DIGITS = 2**20


class _Enough(BaseException):
    """Ends the search: Hypothesis would take an Exception for a failure to shrink."""


def checks(bench: Bench) -> Iterator[Check]:
    yield Check("update/search", _search)


def _cases(precision: Precision, most_steps: int, changes_lr: bool) -> Any:
    """Everything is decoded from integers, whose simplest value, 0, gives the simplest case."""
    from hypothesis import strategies as st

    def sizes(low: int, high: int) -> Any:
        def decode(code: int) -> float:
            rank, digits = divmod(code, _DIGITS)
            return math.ldexp(1 + digits / (_DIGITS + 1), sorted(range(low, high + 1), key=abs)[rank])

        return st.integers(0, (high - low + 1) * _DIGITS - 1).map(decode)

    def or_zero(values: Any) -> Any:
        return st.tuples(st.integers(0, 5), values).map(lambda pair: pair[1] if pair[0] < 5 else 0.0)

    narrow = precision.coarsest.largest <= FLOAT16.largest
    beta = or_zero(sizes(-12, -1).map(lambda weight: 1 - weight))
    lr, signed = or_zero(sizes(-8 if narrow else -20, 2)), st.integers(-1000, 1000).map(lambda n: n / 487)
    settings = st.builds(Settings, lr, st.tuples(beta, beta), sizes(-8 if narrow else -40, 0), or_zero(sizes(-10, 1)))
    # A lane is a scale for its gradients and one for its parameters; a step is a multiple of each, and of α.
    lanes = st.lists(
        st.tuples(sizes(-2, 4) if narrow else sizes(-50, 45), or_zero(sizes(-12, 4))), min_size=1, max_size=4
    )
    steps = st.lists(st.tuples(or_zero(signed), signed, st.integers(0, 3)), min_size=1, max_size=most_steps)

    def assemble(settings: Settings, lanes: list[tuple[float, float]], steps: list[tuple[float, float, int]]) -> Case:
        scales, thetas = np.array(lanes).T
        inputs = [
            Inputs(
                settings.lr / 2 if changes_lr and schedule == 3 else settings.lr,
                exact_in(precision.grads, (scales * gradient).tolist()),
                exact_in(precision.params, (thetas * theta).tolist()),
            )
            for gradient, theta, schedule in steps
        ]
        return Case("update/search", "", settings, tuple(inputs))

    return st.builds(assemble, settings, lanes, steps)


def _search(trial: Trial) -> None:
    import hypothesis
    from hypothesis.errors import Flaky

    from adam_conformance.checks.seeded_source import seeded_backend

    bench = trial.bench
    failures: list[Failure] = []
    stop_at = math.inf

    @hypothesis.seed(bench.seed or 0)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),  # not whichever profile the user's project has loaded
        backend=seeded_backend(bench.seed or 0),
        max_examples=3000 if bench.deep else 12,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(_cases(bench.precision, 40 if bench.deep else 5, "set_lr" in bench.abilities))
    def holds(case: Case) -> None:
        nonlocal stop_at
        if time.monotonic() > stop_at:
            raise _Enough
        try:
            trial.verify(trial.spread(bench.solve(case)))
        except Crash as crash:
            crash.args = (f"{crash}\n  with {case.settings}",)
            failures.append(crash)
            raise _Enough from None  # running into a crash again and again can be slow, so it is not shrunk
        except Failure as failure:
            failures.append(failure)
            # The verdict is settled, so a limit on shrinking can cost only the reproducer's brevity.
            stop_at = min(stop_at, time.monotonic() + (60 if bench.deep else 2))
            raise

    with suppress(Failure, Flaky, _Enough):
        holds()
    if failures:
        raise failures[-1]  # Hypothesis runs the smallest case last
