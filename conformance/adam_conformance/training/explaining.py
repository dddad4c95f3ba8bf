"""Which dialect or known fault gives one step's results."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from adam_conformance.diagnosis.arithmetic import dialect_finding
from adam_conformance.diagnosis.suspects import relative_error, suspects, with_gradients
from adam_conformance.runner.results import DIALECT, Finding
from adam_conformance.stepwise import Elements, Judgement, Rules, judge
from adam_oracle import equations
from adam_oracle.dialects import all_dialects, has_maximum
from adam_oracle.precision import Precision
from adam_oracle.solve import Stepper

# Any one result has some factor that explains it.
_FEWEST_FOR_A_FIT = 8
_MOST_CAUSES = 3


def diagnosis_lines(sample: Elements, rules: Rules) -> list[str]:
    """One step cannot tell all causes apart, so every cause of the simplest kind that fits is named."""
    for found in _candidates(sample, rules):
        distinct: dict[str, Finding] = {}
        for finding in found:
            distinct.setdefault(finding.summary if finding.id == DIALECT else finding.id, finding)
        if 0 < len(distinct) <= _MOST_CAUSES:
            return [f"{'Or' if i else 'Cause'}: {f.summary}. {f.advice}" for i, f in enumerate(distinct.values())]
    return ["No one dialect or known fault explains it."]


def _candidates(sample: Elements, rules: Rules) -> Iterator[list[Finding]]:
    def residual(judgement: Judgement) -> float:
        """In the declared bounds: a guess with wider ones must not fit by their width alone."""
        errors = (
            np.abs(actual - judgement.outcome.value(name)) / declared.outcome.bound(name)
            for name, actual in sample.after.items()
        )
        return float(np.nansum([np.nansum(error[declared.wrong]) for error in errors]))

    def fits(rules: Rules, stepper: Stepper = equations.step, leeway: float = 0.0) -> bool:
        judgement = judge(sample, rules, stepper)
        wrong = 0.0 if judgement.wrong is None else judgement.wrong.mean()
        telling = judgement.conclusive.any() and judgement.conclusive.mean() >= declared.conclusive.mean() / 2
        return bool(wrong <= leeway and telling and residual(judgement) < residual(declared) / 2)

    declared = judge(sample, rules)
    if declared.wrong is None:
        return
    for changes in range(1, 4):
        near = (d for d in all_dialects() if len(d ^ rules.dialect) == changes)
        usable = (d for d in near if "v_max" in sample.before or not has_maximum(d))
        fitting = (d for d in usable if fits(rules._replace(dialect=d)))
        yield [dialect_finding(rules.dialect, dialect, f"pass dialect={sorted(dialect)}") for dialect in fitting]
    known = (fault for fault in suspects(rules.precision) if not fault.free_running)
    yield [
        Finding(f.id, f.summary, f.advice)
        for f in known
        if fits(rules, f.stepper, min(f.leeway, declared.wrong.mean() / 8))
    ]
    yield list(_clipping(sample, rules, declared, fits))
    step = declared.outcome.step
    weights = np.where(declared.conclusive, step.update / declared.outcome.bound("params") ** 2, 0.0)
    excess = float(np.sum(weights * (step.params - sample.after["params"])) / np.sum(weights * step.update))
    if np.count_nonzero(declared.wrong) >= _FEWEST_FOR_A_FIT and np.isfinite(excess):
        unchanged = np.array_equal(sample.after["params"], sample.before["params"])
        scaled = relative_error(-1.0 if unchanged else excess, rules.precision)
        yield [Finding(f.id, f.summary, f.advice) for f in scaled if fits(rules, f.stepper)]


def _clipping(
    sample: Elements, rules: Rules, declared: Judgement, fits: Callable[[Rules, Stepper], bool]
) -> Iterator[Finding]:
    """Gradients that were clipped, by their norm or by their value, after they were read. The amount is fitted."""
    grads = sample.before["grads"]
    if not np.isfinite(grads).all() or not grads.any() or len(grads) < _FEWEST_FOR_A_FIT:
        return
    advice = "If they are clipped on purpose, judge the step on the gradients as they are after clipping."
    largest = float(np.abs(grads).max())
    kinds: dict[str, Callable[[float], Stepper]] = {
        "scaled by {0:.4g}, as clipping by norm does": lambda share: with_gradients(lambda g: g * share),
        "clipped to ±{1:.4g}": lambda share: with_gradients(lambda g: np.clip(g, -share * largest, share * largest)),
    }

    def misfit(stepper: Stepper) -> float:
        outcome = sample.outcome(rules, stepper)
        errors = (
            (actual - outcome.value(name)) / declared.outcome.bound(name) for name, actual in sample.after.items()
        )
        return float(sum(np.nansum(error**2) for error in errors))

    for words, clipped in kinds.items():
        low, high = -40.0, 0.0  # powers of two, narrowed down on ever finer grids
        for points in (81, *[9] * 13):
            grid = np.linspace(low, high, points).tolist()
            best = min(range(points), key=lambda i: misfit(clipped(2 ** grid[i])))
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, points - 1)]
        share = 2 ** ((low + high) / 2)
        if share < 0.999 and fits(rules._replace(precision=_with_rounded_gradients(rules.precision)), clipped(share)):
            changed = words.format(share, share * largest)
            summary = f"clipped gradients would explain it: the results are right for gradients {changed}"
            yield Finding("clipped-gradients", summary, advice)


def _with_rounded_gradients(precision: Precision) -> Precision:
    """Clipping rounds each gradient again, and its amount is only fitted: allow for two digits fewer."""
    return replace(precision, grads=replace(precision.grads, digits=precision.grads.digits - 2))
