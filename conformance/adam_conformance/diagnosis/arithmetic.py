"""Which dialect, known fault or lesser precision gives the numbers that the implementation gave."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from adam_conformance.diagnosis.fitting import Comparison, Observations
from adam_conformance.diagnosis.suspects import APPROXIMATE, Suspect, relative_error, suspects, with_coefficients
from adam_conformance.judge import Failure
from adam_conformance.runner.results import DIALECT, Finding
from adam_oracle import equations
from adam_oracle.cases import Case, Inputs
from adam_oracle.dialects import PLAIN, SWITCHES, Dialect, all_dialects
from adam_oracle.equations import Settings
from adam_oracle.formats import FLOAT32, FLOAT64
from adam_oracle.histories import exact_in
from adam_oracle.precision import Precision

# Who else does it, and how to come back to the specification.
_REMEDIES = {
    "eps-hat": (", as in Keras", "use ε·√(1-β₂^t)"),
    "eps-in-root": ("", "add ε after the square root"),
    "no-bias-correction": (", as in MLX by default", "divide m by 1-β₁^t and v by 1-β₂^t"),
    "no-decay": ("", "take α·λ·θ off the parameter"),
    "l2": (", as in torch.optim.Adam", "keep decay out of m and v"),
    "decay-after": ("", "apply decay to the parameter as it was before the step"),
    "decay-without-lr": ("", "multiply the decay by α"),
    "amsgrad": (", as in torch", "use v itself"),
    "amsgrad-corrected": (", as in optax", "use v̂ itself"),
    "nesterov": (", as in optax", "use m̂ itself"),
    "maximize": ("", "subtract the update"),
}
_AT_DEFAULTS = ("epsilon/around-default", "update/defaults", "caller-params/fed-back")
_SHARP, _BELOW_EPS = "accuracy/memoryless", "accuracy/below-epsilon"
# Round numbers for the one-line example: settings, θ, and the gradients.
_EXAMPLES = (
    (Settings(lr=1.0), 0.0, (1e-8,)),
    (Settings(lr=1.0), 0.0, (1.0, 0.0)),
    (Settings(lr=0.5, weight_decay=0.5), 1.0, (1.0,)),
    (Settings(1.0, (0.5, 0.5), 0.25), 0.0, (1.0, 0.0, 0.0)),
    (Settings(0.3, (0.3, 0.6), 0.3, 0.7), 0.1, (0.7, 0.1)),
    (Settings(1.0, (0.0, 0.0), 1.0), 0.0, (0.001,)),
)


class Explanation(NamedTuple):
    dialect: Dialect
    fault: Suspect | None = None
    precision: Precision | None = None


def explain(seen: Observations, hint: Dialect | None) -> Explanation | None:
    """From the simplest kind of explanation to the vaguest; the best fit of the first kind that fits."""
    for kind in _kinds(seen, hint):
        fits = [(score, found) for found in kind if (score := _score(seen, found)) is not None]
        if fits:
            best = min(score for score, _ in fits)
            return next(found for score, found in fits if score <= best * 1.05)
    return None


def _kinds(seen: Observations, hint: Dialect | None) -> Iterator[Iterable[Explanation]]:
    declared = seen.subject.dialect
    if seen.fit(declared) is not None:
        # Evaluating in float64 doubles a float64 bound, which can hide the smallest errors that the gate sees.
        yield _scaled(seen, declared)
        return
    likely = list(dict.fromkeys([hint or declared, declared, PLAIN]))
    known = list(suspects(seen.subject.precision))
    yield map(Explanation, all_dialects())
    yield (Explanation(dialect, fault) for dialect in likely for fault in known)
    for fitted in (_scaled, _reweighted_epsilon, _imprecise):
        yield [found for dialect in likely for found in fitted(seen, dialect)]
    if _is_right(seen, seen.cases[0], declared):
        return  # an undeclared switch would show in this case
    single = replace(seen.subject.precision, arithmetic=FLOAT32)
    near = (dialect for dialect in all_dialects() if seen.is_near(dialect, precision=single))
    yield (found for dialect in near for found in _imprecise(seen, dialect))
    # A hard-coded setting is right at the defaults, so the dialect shows there undisturbed.
    at_defaults = (dialect for dialect in all_dialects() if seen.fit(dialect, only=_AT_DEFAULTS) is not None)
    yield (Explanation(dialect, fault) for dialect in islice(at_defaults, 2) for fault in known)
    common = (frozenset([switch]) for switch in ("eps-hat", "no-bias-correction", "l2", "no-decay", "decay-after"))
    yield (Explanation(dialect, fault) for dialect in common if dialect not in likely for fault in known)


def _is_right(seen: Observations, case: Case, dialect: Dialect) -> bool:
    actual = seen.observed(case)
    return actual is not None and not any(c.wrong.any() for c in seen.compare(case, actual, dialect))


def _score(seen: Observations, explanation: Explanation) -> float | None:
    fault = explanation.fault
    if fault is None:
        return seen.fit(explanation.dialect)
    return seen.fit(explanation.dialect, fault.stepper, explanation.precision, fault.leeway, fault.free_running)


def _relative_errors(seen: Observations, id: str, dialect: Dialect) -> np.ndarray:
    case = seen.suite.cases[id]
    if (actual := seen.observed(case)) is None:
        return np.zeros(case.lanes)
    compared = seen.compare(case, actual, dialect)
    return np.concatenate([(c.actual - c.expected) / (c.expected + (c.expected == 0)) for c in compared])


def _scaled(seen: Observations, dialect: Dialect) -> Iterator[Explanation]:
    excess = float(np.mean(_relative_errors(seen, _SHARP, dialect)))
    if 6 * seen.subject.precision.quotient.unit < abs(excess) < np.inf:
        yield from (Explanation(dialect, fault) for fault in relative_error(excess, seen.subject.precision))


def _is_widespread(seen: Observations, dialect: Dialect) -> bool:
    """Inexact arithmetic shows in the sharpest cases, or in many. A fault in one other case is something else."""
    wrong = [case.id for case in seen.cases if not _is_right(seen, case, dialect)]
    return len(wrong) > 3 or _SHARP in wrong or _BELOW_EPS in wrong


def _reweighted_epsilon(seen: Observations, dialect: Dialect) -> Iterator[Explanation]:
    """The first update is α·g/(|g| + k·ε): solve for k where g is far below ε."""
    case = seen.suite.cases[_BELOW_EPS]
    inverse = 1 / (1 + _relative_errors(seen, _BELOW_EPS, dialect)[: case.lanes])
    weight = float(np.mean(inverse + (inverse - 1) * np.abs(case.steps[0].grads) / case.settings.eps))
    if 0 < weight < np.inf and abs(weight - 1) > 30 * seen.subject.precision.quotient.unit:
        summary = f"ε is multiplied by {weight:.4g}, or the gradients are divided by that: the two look the same"
        stepper = with_coefficients(lambda k: k._replace(eps=k.eps * weight))
        yield Explanation(dialect, Suspect("scaled-gradients-or-epsilon", summary, "Use both as given.", stepper))


def _imprecise(seen: Observations, dialect: Dialect) -> Iterator[Explanation]:
    """A wide profile admits any small error, so the error must also look like that profile's."""
    precision = seen.subject.precision
    if precision.params is FLOAT64 and not precision.arithmetic:
        largest = np.abs(_relative_errors(seen, seen.cases[0].id, dialect)).max()
        if FLOAT32.unit / 64 < largest < 2.0**-10:
            advice = (
                "Look for a scalar or a buffer in float32. If it is intended, pass --adam-precision=arithmetic=float32."
            )
            fault = Suspect("float32-accuracy", "float64 has only float32 accuracy", advice, equations.step)
            yield Explanation(dialect, fault, replace(precision, arithmetic=FLOAT32))
            return
    errors = _relative_errors(seen, _SHARP, dialect)
    largest = np.abs(errors).max()
    if (
        not precision.approximate
        and precision.params is FLOAT32
        and largest < 100 * FLOAT32.unit
        and _is_widespread(seen, dialect)
    ):
        fault = Suspect("approximate-arithmetic", *APPROXIMATE, equations.step)
        yield Explanation(dialect, fault, replace(precision, approximate=True))
    is_noise = min(np.mean(errors > largest / 8), np.mean(errors < -largest / 8)) > 0.1
    if is_noise and 30 * precision.params.unit < largest < 2.0**-6:
        digits = round(-np.log2(largest))
        advice = "Look for a value that passes through a narrower type, or for a table-based square root or reciprocal."
        fault = Suspect("few-digits", f"the update is right to only about {digits} bits", advice, equations.step)
        narrow = replace(precision.params, name=f"{digits}-bit", digits=digits)
        yield Explanation(dialect, fault, replace(precision, arithmetic=narrow))


def findings(seen: Observations, explanation: Explanation) -> list[Finding]:
    found = []
    if explanation.dialect != seen.subject.dialect:
        found.append(dialect_finding(seen.subject.dialect, explanation.dialect, dialect_option(explanation.dialect)))
    if fault := explanation.fault:
        found.append(Finding(fault.id, fault.summary, fault.advice))
    for finding, dialect in zip(
        reversed(found), (explanation.dialect, seen.subject.dialect)[not fault :], strict=False
    ):
        finding.example = example(seen, dialect)
    return found


def dialect_option(dialect: Dialect) -> str:
    return f"pass --adam-dialect={','.join(sorted(dialect))}" if dialect else "leave --adam-dialect out"


def dialect_finding(declared: Dialect, found: Dialect, option: str) -> Finding:
    extra, absent = sorted(found - declared), sorted(declared - found)
    parts = [f"{SWITCHES[switch]} ({switch}){_REMEDIES[switch][0]}" for switch in extra]
    parts += [f"{switch} is declared, but the outputs do not show it" for switch in absent]
    if not extra:
        return Finding(DIALECT, "; ".join(parts), f"Check that the option reaches it. If it is intended, {option}.")
    remedy = ", and ".join(_REMEDIES[switch][1] for switch in extra)
    return Finding(DIALECT, "; ".join(parts), f"To conform, {remedy}. If it is intended, {option}.")


def example(seen: Observations, dialect: Dialect) -> str:
    """One line with round numbers that the implementation gets wrong, if there is one."""
    precision = seen.subject.precision
    for settings, theta, gradients in _EXAMPLES:
        params = exact_in(precision.params, [theta])
        steps = tuple(Inputs(settings.lr, exact_in(precision.grads, [g]), params) for g in gradients)
        case = seen.subject.adapt(Case("example", "", settings, steps).free_running())
        with suppress(Failure):
            for comparison in seen.compare(case, seen.run(case), dialect):
                if comparison.wrong.all():
                    return _example_line(comparison, theta, gradients[: comparison.step + 1])
    return ""


def _example_line(comparison: Comparison, theta: float, gradients: tuple[float, ...]) -> str:
    def short(number: float) -> str:
        return f"{number:g}".replace("e-0", "e-")

    settings, expected, actual = comparison.case.settings, comparison.expected[0], comparison.actual[0]
    words = [f"α={short(settings.lr)}", f"g={','.join(map(short, gradients))}", f"ε={short(settings.eps)}"]
    words += [f"β={settings.betas}"] if settings.betas != Settings().betas else []
    words += [f"λ={short(settings.weight_decay)}"] if settings.weight_decay else []
    digits = next((n for n in range(3, 17) if f"{expected:.{n - 1}g}" != f"{actual:.{n - 1}g}"), 17)
    outcome = f"expected {expected:.{digits}g}, got {actual:.{digits}g}"
    return f"{' '.join(words)} θ={short(theta)}, step {comparison.step + 1}: {outcome}"
