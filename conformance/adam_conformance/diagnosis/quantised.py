"""The dialect or known fault of a quantised path, fitted to steps from the optimizer's own state."""

from collections.abc import Iterator

import numpy as np

from adam_conformance.adapters.subject import Subject
from adam_conformance.diagnosis.arithmetic import Explanation, dialect_finding, dialect_option
from adam_conformance.diagnosis.suspects import relative_error, suspects
from adam_conformance.quantised.trials import scattered
from adam_conformance.runner.results import Finding
from adam_conformance.scenarios.model import DECAY, ORDINARY
from adam_conformance.stepwise import Elements, Rules, from_stored, judge
from adam_oracle import equations
from adam_oracle.dialects import Dialect, all_dialects, has_maximum
from adam_oracle.numbers import FAST, Array

_SAMPLE = slice(0, 4096, 61)


def _observe(subject: Subject, shape: tuple[int, ...]) -> Iterator[tuple[Elements, Rules, dict[str, Array]]]:
    precision, settings = subject.precision, subject.usable(ORDINARY._replace(weight_decay=DECAY))
    driver, zeros = subject.start(settings, [np.zeros(shape, precision.params.dtype)]), np.zeros(shape)
    moments = {"m": zeros, "v": zeros}
    for t in range(1, 5):
        grad = ((scattered(shape, t) - 0.4) * 2 / t).astype(precision.grads.dtype)
        theta = ((scattered(shape, 10 + t) - 0.5) * (t > 1)).astype(precision.params.dtype)
        (result,), state = driver.step([grad.copy()], [theta.copy()]), driver.state()
        before, moments = (
            {"params": theta, "grads": grad, **moments},
            {"m": state["m"][0].copy(), "v": state["v"][0].copy()},
        )
        sampled = [
            {name: FAST.array(x).ravel()[_SAMPLE] for name, x in side.items()}
            for side in (before, {"params": result}, moments)
        ]
        yield Elements(sampled[0], sampled[1]), Rules(settings, t, subject.dialect, precision), sampled[2]


def find(subject: Subject) -> tuple[Dialect, list[Finding]] | None:
    """None where the quantised path is right as declared, or nothing fits."""
    if not (quantisation := subject.quantisation) or not quantisation.shape:
        return None
    observed = list(_observe(subject, quantisation.shape))

    def fits(dialect: Dialect, fault: object = None) -> bool:
        for elements, rules, stored in observed:
            ordinary = from_stored({name: stored[name] for name in quantisation.steps_from_stored})
            if judge(elements, rules._replace(dialect=dialect), getattr(fault, "stepper", ordinary)).wrong is not None:
                return False
        return True

    if fits(subject.dialect):
        return None
    first, rules, _ = observed[0]
    excess = float(np.median(first.after["params"] / first.outcome(rules, equations.step).value("params"))) - 1
    faults = [
        fault
        for fault in (*suspects(subject.precision), *relative_error(excess, subject.precision))
        if not fault.leeway
    ]
    candidates = (
        *(Explanation(dialect) for dialect in all_dialects() if not has_maximum(dialect)),
        *(Explanation(subject.dialect, fault) for fault in faults),
    )
    for dialect, fault, _ in candidates:
        if fits(dialect, fault):
            found = (
                Finding(fault.id, fault.summary, fault.advice)
                if fault
                else dialect_finding(subject.dialect, dialect, dialect_option(dialect))
            )
            found.example = f"That is so in a quantised tensor, of shape {quantisation.shape}."
            return dialect, [found]
    return None
