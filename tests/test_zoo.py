"""Every broken optimizer fails, for the right reason, and every correct one passes."""

import tomllib
from pathlib import Path

import pytest

from support import SLOW_CHECKS, causes, check_without, failed
from zoo import BROKEN, CORRECT

LABELS = tomllib.loads(Path(__file__).with_name("causes.toml").read_text(encoding="utf-8"))
CAUSES = LABELS["causes"]
# Faults of other kinds than the counter that show only in the long run.
LATE = ("RescaledEpsFrozenEarly", "SpikeClippedAfterWarmUp", "Beta2Capped")
# These keep t or β^t in a way of their own, so they also take the 70,000 real steps.
LONG_LIVED = ("RunningProduct", "StoredHats", "PowerByExpLog", "RoundedBetas")


def skipped_for(adapter):
    is_late = adapter.kind == "counter" or adapter.__name__ in LATE
    return () if is_late else SLOW_CHECKS


def assert_explained(report, labels):
    """Nothing may be said but what is true of the fault, and its first label must be said."""
    said = [f"{finding.id}: {finding.summary}" for finding in report.findings]
    assert [text for text in said if not any(label in text for label in labels)] == []
    assert not labels or any(labels[0] in text for text in said)
    assert report.problems == []


def test_there_are_enough_and_nine_in_ten_are_diagnosed():
    assert len(BROKEN) >= 80
    assert len(CORRECT) >= 15
    assert CAUSES.keys() == BROKEN.keys()
    assert sum(map(bool, CAUSES.values())) >= 0.9 * len(BROKEN)


@pytest.mark.parametrize("name", BROKEN)
def test_broken(name):
    adapter = BROKEN[name]
    report = check_without(adapter, skipped_for(adapter), dtypes=adapter.wrong_in)
    assert {result.dtype for result in report.with_status("failed")} == set(adapter.wrong_in)
    assert_explained(report, CAUSES[name])
    assert bool(report.dialect) == ("dialect" in causes(report))


@pytest.mark.parametrize(
    "name", [name for name, a in BROKEN.items() if a.kind in ("formula", "epsilon", "decay", "counter")]
)
def test_broken_in_bfloat16(name):
    adapter = BROKEN[name]
    report = check_without(adapter, skipped_for(adapter), dtypes=["bfloat16"])
    assert report.ok == (name in LABELS["bfloat16"]["invisible"])
    if not report.ok:
        assert_explained(report, (CAUSES | LABELS["bfloat16"]["causes"])[name])


@pytest.mark.parametrize("name", CORRECT)
def test_correct(name):
    skipped = () if name in LONG_LIVED else SLOW_CHECKS
    dtypes = getattr(CORRECT[name], "dtypes", ["float32", "float64", "bfloat16"])
    report = check_without(CORRECT[name], skipped, dtypes=dtypes)
    assert failed(report) == []
