"""The counts that the manual publishes, where no other test or command measures them."""

import re
from collections import Counter

import pytest

from support import ROOT
from zoo import BROKEN, CORRECT, quantised
from zoo.training import all_pairs

KIND_NAMES = {"epsilon": "ε", "counter": "step counter"}


def page(name):
    return " ".join((ROOT / name).read_text("utf-8").split())


@pytest.mark.parametrize(("kind", "count"), Counter(adapter.kind for adapter in BROKEN.values()).items())
def test_each_kind_of_fault(kind, count):
    assert f"| {KIND_NAMES.get(kind, kind)} | {count} | {count} |" in page("docs/faults.md")


def test_the_totals():
    broken, faults, readme = len(BROKEN), page("docs/faults.md"), page("README.md")
    assert f"| **all broken** | **{broken}** | **{broken}** |" in faults
    assert f"catches {broken} of {broken} broken" in readme
    assert f"All {len(CORRECT)} correct rearrangements" in faults
    assert f"all {len(CORRECT)} correct rearrangements" in readme
    assert f"have {len(all_pairs())} faults" in faults
    assert f"has {len(quantised.BROKEN)} faults and {len(quantised.RIGHT)} right designs" in faults


def test_the_misdiagnosed():
    marked = [adapter.misdiagnosed for adapter in BROKEN.values() if adapter.misdiagnosed]
    in_float32 = sum("float32" in dtypes for dtypes in marked)
    assert re.search(rf"{len(marked)} faults are marked .*? {in_float32} of them", page("docs/faults.md"))


def test_the_readme_repeats_the_scoreboard():
    assert re.search(r"\d+ libraries, \d+ of them not in Python", page("docs/scoreboard.md"))[0] in page("README.md")
