"""The covering sets make the conditions meet: by the table's own count, and by faults planted where they do."""

from functools import cache
from itertools import combinations
from random import Random

import numpy as np
import pytest

from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import Options
from adam_conformance.scenarios import covering
from adam_conformance.scenarios.covering import Covering
from adam_conformance.scenarios.interpreter import Interpreter
from adam_conformance.scenarios.model import is_playable
from build_covering import random_draft
from coverage_of_conditions import is_pair, met_in, words_of
from support import ROOT, check_without
from zoo.planted import CONDITIONS, Planted, planted

DEFAULT = covering.load(Covering.DEFAULT)
EVERYTHING = DEFAULT + covering.load(Covering.DEEP)


def test_the_table_s_pairs_all_meet_by_default_and_so_do_most_triples():
    default, deep = met_in(DEFAULT), met_in(EVERYTHING)
    assert [words_of(pair) for pair in np.setdiff1d(deep[is_pair(deep)], default)] == []
    pairs, triples, all_triples = (
        np.count_nonzero(mask) for mask in (is_pair(deep), ~is_pair(default), ~is_pair(deep))
    )
    assert triples >= 0.95 * all_triples
    manual = " ".join((ROOT / "docs/scenarios.md").read_text("utf-8").split())
    assert f"all {pairs:,} pairs" in manual
    assert f"{triples:,} of the {all_triples:,} triples" in manual


def test_random_scenarios_meet_nothing_that_the_deep_set_does_not():
    random = Random(1)
    fresh = met_in(
        [random_draft(random, lengths).scenario for lengths in [(1,), (2, 1), (3,), (1, 1, 2)] * 150 + [(60, 8)] * 5]
    )
    assert [words_of(combination) for combination in np.setdiff1d(fresh, met_in(EVERYTHING))] == []


def test_every_scenario_keeps_to_the_contract():
    assert all(is_playable(scenario) for name in Covering for scenario in covering.load(name))


def can_meet(pair):
    """By what the conditions mean."""
    both = dict(pair)
    rank, layouts = both.get("rank", 5), {both.get("parameter"), both.get("gradient's layout")} - {None}
    least_rank = max([{"sliced": 1, "channels-last": 4}.get(layout, 2) for layout in layouts], default=0)
    least_rank = max(
        least_rank, {"tail": 1, "divide by 64": 2}.get(both.get("rows"), 0), both.get("size", "small") != "small"
    )
    unlike = both.get("decay unlike the first group's")
    needs_earlier_tensor = both.keys() & {"like the one before", "after an empty one", "after an absent one"}
    needs_earlier_step = "θ" in both or both.get("gradient") in ("zero after others", "falling", "changing sign")
    return len(both) == 2 and not (
        rank < least_rank
        or (both.get("place") == "first" and (needs_earlier_tensor or unlike or both.get("group", "first") != "first"))
        or (unlike and (both.get("group") == "first" or ("λ" in both and (both["λ"] == "0") == (unlike == "with"))))
        or (both.get("step") == "first" and needs_earlier_step)
        or (both.get("step") == "very late" and both.get("group") == "added in mid-run")
        or (both.get("α") == "default" and both.keys() & {"β₁", "β₂", "ε"})
        or ("α" in both and "α changed" in both and (both["α"] == "0") != (both["α changed"] == "to 0"))
        or (
            "built with α = 0" in both
            and (both.get("α") == "default" or both.get("α changed") in ("otherwise", "to 0") or both.get("λ") == "1/α")
        )
        or (both.get("λ") == "1/α" and (both.get("α") == "0" or both.get("α changed") == "to 0"))
    )


def interpreter_of(adapter):
    (subject := Gate(adapter, Options(dtypes=["float32"])).suites[0].subject).connect()
    return Interpreter(subject)


@cache
def seen_by_scenario(deep):
    """The sets of conditions that an optimizer sees in each scenario."""
    seen = []

    class Spy(Planted):
        def update(self, s, m, v):
            seen[-1].add(frozenset(getattr(s, "holds", ())))
            return super().update(s, m, v)

    seen.append(set())
    interpreter = interpreter_of(Spy)
    for scenario in EVERYTHING if deep else DEFAULT:
        seen.append(set())
        with np.errstate(all="ignore"):
            interpreter.play(scenario)
    return seen[1:]


@np.errstate(all="ignore")
def missed(combinations):
    """Each fault is played only in the scenarios that set it off, as the others cannot show it."""
    interpreter, seen, result = interpreter_of(Planted), seen_by_scenario(False), []
    for where in map(frozenset, combinations):
        interpreter.subject.build = planted(*where)
        setting_off = (s for s, sets in zip(DEFAULT, seen, strict=True) if any(where <= each for each in sets))
        if not any(map(interpreter.failure, setting_off)):
            result.append(sorted(where, key=str))
    return result


def test_a_fault_where_any_two_conditions_meet_is_caught():
    pairs = list(filter(can_meet, combinations(CONDITIONS, 2)))
    assert len(pairs) > 1200
    assert missed(pairs) == []


def test_a_fault_where_three_conditions_meet_is_caught_19_times_in_20():
    random, seen = Random(0), set().union(*seen_by_scenario(True))
    drawn = (frozenset(random.sample(CONDITIONS, 3)) for _ in range(900))
    triples = [triple for triple in drawn if any(triple <= each for each in seen)]
    assert len(triples) > 500
    assert len(missed(triples)) <= len(triples) / 20


@pytest.mark.parametrize(
    ("where", "clause", "words"),
    [
        ([("gradient's layout", "transposed"), ("λ", "0")], "layouts", ["the gradient is transposed", "λ = 0"]),
        (
            [("size", "past 4,096"), ("decay unlike the first group's", "with")],
            "groups",
            ["4,097 elements", "differ in λ"],
        ),
        ([("group", "later"), ("α changed", "otherwise")], "groups", ["α is changed", "several groups"]),
        ([("rank", 3), ("resumed", True)], "resume", ["3 dimensions", "loaded into a new optimizer"]),
        ([("rows", "divide by 64"), ("β₁", "0"), ("θ", "changed")], "shapes", ["divide by 64", "β₁ = 0", "changes θ"]),
    ],
)
def test_the_gate_fails_one_clause_and_names_the_conditions(where, clause, words):
    report = check_without(planted(*where), dtypes=["float32"])
    assert {result.clause for result in report.with_status("failed")} == {clause}
    assert [word for word in words if word not in report.faults[0]] == []
