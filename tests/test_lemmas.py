"""z3 proves the algebraic steps of docs/error-model.md, from the formulas that the error model runs."""

from functools import partial

import pytest

from lemmas import gradient, moments, terms, update  # noqa: F401 (each adds to LEMMAS)
from lemmas.model import LEMMAS, World, exceeds

# A bound fails at 99% of its size, unless it also serves a form that rounds more often, or was rounded up.
LOOSER = {
    "A of m: β·s + w·x": 0.6,
    "A of m: fma": 0.3,
    "A of v: β·s + w·x": 0.2,
    "A of v: x + β·(s-x)": 0.3,
    "A of v: fma": 0.2,
    "B of m: β·s + w·x": 0.6,
    "B of m: fma": 0.6,
    "B of v: β·s + w·x": 0.7,
    "B of v: fma": 0.7,
    "B of corrected m: β·s + w·x": 0.6,
    "B of corrected v: β·s + w·x": 0.7,
    "underflow of m: fma": 0.2,
    "underflow": 0.4,
    "K: (": 0.4,
    "the roundings of λ·θ": 0.4,
    "the mean": 0.3,
}


@pytest.mark.parametrize("name", LEMMAS)
def test_the_lemma_holds(name):
    world = World()
    error, bound = world.state(LEMMAS[name])
    assert world.example() is not None, "its hypotheses contradict each other"
    assert world.example(exceeds(error, bound)) is None


@pytest.mark.parametrize("name", LEMMAS)
def test_a_tightened_bound_has_a_counterexample(name):
    share = next((share for start, share in LOOSER.items() if name.startswith(start)), 0.99)
    world = World(relaxing=False)
    error, bound = world.state(LEMMAS[name])
    assert world.example(*world.roundings_alone(), exceeds(error, bound * share)) is not None


def test_the_screen_needs_its_least_coefficient():
    world, units = World(relaxing=False), (1, 1, 1, -1, 0)
    error, bound = world.state(partial(LEMMAS["the screen accepts no wrong m"], least=0))
    world.assume(world.u == 2.0**-24, *(e == n * world.u for e, n in zip(world.roundings, units, strict=True)))
    assert world.example(exceeds(error, bound)) is not None


def test_giving_up_is_no_proof(monkeypatch):
    world = World()
    error, bound = world.state(LEMMAS["A of v: hypot"])
    monkeypatch.setattr(terms, "RESOURCE_LIMIT", 100)
    with pytest.raises(terms.Undecided):
        world.example(exceeds(error, bound))


def test_a_wrong_hint_is_refused():
    world = World()
    with pytest.raises(AssertionError):
        world.relax(world.fl(1, times=2), 1, 2 * world.u)
