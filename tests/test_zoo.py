"""Every broken optimizer fails, for the right reason, and every correct one passes.

Each broken one runs in a sample of its dtypes, or with ADAM_WHOLE_ZOO=1 in all of them.
"""

import os
import re
import zlib

import pytest

from support import SLOW_CHECKS, causes, check_without, failed
from zoo import BROKEN, CORRECT
from zoo.registry import INVISIBLE

WHOLE_ZOO = os.environ.get("ADAM_WHOLE_ZOO") == "1"
# Faults of other kinds than the counter that show only in the long run.
LATE = ("RescaledEpsFrozenEarly", "SpikeClippedAfterWarmUp", "Beta2Capped")
# These keep t or β^t in a way of their own, so they also take the 70,000 real steps.
LONG_LIVED = ("RunningProduct", "StoredHats", "PowerByExpLog", "RoundedBetas")
KINDS_IN_BFLOAT16 = ("formula", "epsilon", "decay", "counter")


def is_late(adapter):
    return adapter.kind == "counter" or adapter.__name__ in LATE


def dtypes_for(adapter):
    """The sample goes by the name, so that a new fault changes no other's."""
    every = [*adapter.wrong_in, *(["bfloat16"] if adapter.kind in KINDS_IN_BFLOAT16 else [])]
    lot = zlib.crc32(adapter.__name__.encode())
    # A late fault is the closest to the bound in the narrower dtype, so that is where it would slip through.
    sample = {adapter.wrong_in[0 if is_late(adapter) else lot % len(adapter.wrong_in)]}
    if lot % 3 == 0 or adapter.in_bfloat16 == INVISIBLE:
        sample.add("bfloat16")
    misdiagnosed = [dtype for dtype in every if dtype in adapter.misdiagnosed]
    if sample.isdisjoint(misdiagnosed):
        sample.update(misdiagnosed[:1])
    return [dtype for dtype in every if WHOLE_ZOO or dtype in sample]


def contains(text, fragment):
    """A number must end where the fragment does: "λ = 0" is not in "λ = 0.5"."""
    return fragment(text) if callable(fragment) else bool(re.search(rf"(?:{fragment})(?![.,]?\d)", text))


def is_explained(said, cause, also):
    return (
        bool(said)
        and all(contains(said[0], fragment) for fragment in cause)
        and all(any(contains(text, fragment) for fragment in (*cause, *also)) for text in said[1:])
    )


def test_there_are_enough_and_nine_in_ten_are_diagnosed():
    assert len(BROKEN) >= 80
    assert len(CORRECT) >= 15
    assert sum(not adapter.misdiagnosed for adapter in BROKEN.values()) >= 0.9 * len(BROKEN)


@pytest.mark.parametrize(("name", "dtype"), [(name, dtype) for name in BROKEN for dtype in dtypes_for(BROKEN[name])])
def test_broken(name, dtype):
    adapter = BROKEN[name]
    cause = (dtype == "bfloat16" and adapter.in_bfloat16) or adapter.cause
    report = check_without(adapter, () if is_late(adapter) else SLOW_CHECKS, dtypes=[dtype])
    assert report.problems == []
    if cause == INVISIBLE:
        assert report.ok
        return
    assert report.with_status("failed"), "the fault is not caught"
    assert not report.ok
    assert bool(report.dialect) == ("dialect" in causes(report))
    said = [f"{finding.id}: {finding.summary}" for finding in report.findings]
    if dtype in adapter.misdiagnosed:
        assert not is_explained(said, cause, adapter.also), f"the diagnosis is right now, so remove the mark: {said}"
    else:
        assert is_explained(said, cause, adapter.also), f"expected {cause}, but it says {said}"


@pytest.mark.parametrize("name", CORRECT)
def test_correct(name):
    skipped = () if name in LONG_LIVED else SLOW_CHECKS
    dtypes = getattr(CORRECT[name], "dtypes", ["float32", "float64", "bfloat16"])
    report = check_without(CORRECT[name], skipped, dtypes=dtypes)
    assert failed(report) == []
