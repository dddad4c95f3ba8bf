"""Parameter groups, each with all of its own settings."""

from collections.abc import Iterator

from adam_conformance.bench import Bench
from adam_conformance.checks.trial import Check, Trial, twist
from adam_oracle.catalogue import LANES
from adam_oracle.numbers import Array

# After the first, the groups have each setting both different and zero: `value or default` loses a zero.
_GROUPS = (
    *(LANES.id, "decay/with-update", "zero-decay/nonzero-params"),
    *("epsilon/zero", "accuracy/memoryless", "hyperparameter-range/lr-zero"),
)


def checks(bench: Bench) -> Iterator[Check]:
    yield Check("groups/own-settings", _own_settings)


def _own_settings(trial: Trial) -> None:
    bench = trial.bench
    bench.require("add_group")
    spreads = [trial.spread(bench.vector(id).first(2)) for id in _GROUPS if id in bench.cases]
    for spread in spreads:
        trial.verify(spread)
    with twist(
        "in a parameter group", "groups", "a parameter group does not use all of its own settings and state"
    ):
        driver = trial.start(spreads[0])
        for spread in spreads[1:]:
            driver.add_group(spread.case.settings, spread.params(0))
        results: list[Array] = []
        for i in range(2):
            params = [spread.params(i, results[n : n + 1])[0] for n, spread in enumerate(spreads)]
            results = driver.step([spread.grads(i)[0] for spread in spreads], params)
            for spread, result in zip(spreads, results, strict=True):
                trial.judge(spread, i, [result])
