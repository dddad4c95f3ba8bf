"""Which dialect or known fault gives one step's results."""

from collections.abc import Iterator

import numpy as np

from adam_conformance.diagnosis.arithmetic import dialect_finding
from adam_conformance.diagnosis.suspects import relative_error, suspects
from adam_conformance.runner.results import DIALECT, Finding
from adam_conformance.training.judging import Elements, Judgement, Rules, judge
from adam_oracle import equations
from adam_oracle.dialects import all_dialects, has_maximum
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
    step = declared.outcome.step
    weights = np.where(declared.conclusive, step.update / declared.outcome.bound("params") ** 2, 0.0)
    excess = float(np.sum(weights * (step.params - sample.after["params"])) / np.sum(weights * step.update))
    if np.count_nonzero(declared.wrong) >= _FEWEST_FOR_A_FIT and np.isfinite(excess):
        unchanged = np.array_equal(sample.after["params"], sample.before["params"])
        scaled = relative_error(-1.0 if unchanged else excess, rules.precision)
        yield [Finding(f.id, f.summary, f.advice) for f in scaled if fits(rules, f.stepper)]
