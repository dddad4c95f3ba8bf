"""Builds the covering sets from the table of conditions, by a seeded local search. It takes about ten minutes.

Run it after any change to the table, to the lanes or to what can be drawn.
"""

import json
from collections import Counter
from random import Random
from typing import NamedTuple

import numpy as np

from adam_conformance.scenarios import covering
from adam_conformance.scenarios.conditions import LAUNCH_BORDERS
from adam_conformance.scenarios.covering import Covering
from adam_conformance.scenarios.drawing import EMPTY_SHAPES, Timeline, draw_settings, draw_tensor, draw_timeline
from adam_conformance.scenarios.layouts import Layout, placement
from adam_conformance.scenarios.model import Action, Extent, Gradient, Group, Scenario, Tensor, Theta, is_playable
from adam_conformance.scenarios.shapes import Shape
from adam_oracle.numbers import Array
from coverage_of_conditions import BASE, is_pair, is_plain, met_by, met_in, places, tracks

# How many tensors each group of each scenario has. Long lists are cheap for each tensor, and short ones have more ends.
_DEFAULT_LISTS = [(24, 20, 18, 12)] + [(64, 6, 6)] * 2 + [(8, 8, 6)] * 5 + [(3, 3)] * 10 + [(3,)] * 8 + [(1,)] * 5
_ONE_LIST: list[list[Shape]] = [
    [(79,), (), (2, 64), (3, 1, 3)],
    [(0,), (5, 3, 3), (4104,)],
    [(3, 2, 2, 4), (3, 2, 2, 4), (2, 2, 2, 2, 2)],
]
_PAIR_WEIGHT = 30
# What things cost the NumPy gate, in milliseconds; and how many triples a millisecond must be worth.
_ELEMENT_STEP, _ORACLE_STEP, _TENSOR_STEP, _TENSOR_LOADED = 1.8e-5, 0.42, 0.045, 0.01
_THRIFT = 13
_SHARE = 0.958


class Draft(NamedTuple):
    groups: tuple[Group, ...]
    timeline: Timeline
    keeps_shapes: bool = False

    @property
    def scenario(self) -> Scenario:
        last = len(self.groups) - 1
        groups = tuple(group._replace(late=0 < number == last) for number, group in enumerate(self.groups))
        return Scenario(groups, self.timeline._replace(adds_groups=self.timeline.adds_groups and last > 0).events)

    def with_tensor(self, position: int, tensor: Tensor) -> "Draft":
        tensors = self.scenario.tensors
        tensors[position] = _tidied(tensor)
        return self._replace(groups=self.scenario.with_tensors(tensors).groups)


def _tidied(tensor: Tensor) -> Tensor:
    """Without traits that make no difference."""
    if not tensor.size:
        return Tensor(tensor.shape)
    layouts = (layout if placement(layout, tensor.shape) else Layout.CONTIGUOUS for layout in tensor[4:6])
    tensor = tensor._replace(param_layout=next(layouts), grad_layout=next(layouts))
    return tensor._replace(extent=Extent.WHOLE) if tensor.gradient is Gradient.RISING or tensor.size < 4 else tensor


def _made_plain(tensor: Tensor) -> Tensor:
    gradient = tensor.gradient if is_plain(Tensor(gradient=tensor.gradient)) else Gradient.RISING
    theta = Theta.CHANGED if tensor.theta is Theta.NAN_IN_PART else tensor.theta
    return _tidied(Tensor(tensor.shape if tensor.size else (), gradient, tensor.extent, theta, memory=tensor.memory))


def random_draft(random: Random, lengths: tuple[int, ...], plain: bool = False) -> Draft:
    while True:
        tidy = _made_plain if plain else _tidied
        groups = (Group(tuple(tidy(draw_tensor(random)) for _ in range(n)), draw_settings(random)) for n in lengths)
        draft = Draft(tuple(groups), draw_timeline(random))
        for position in range(1, sum(lengths)):
            near_border = any(-2 <= position - border <= 0 for border in LAUNCH_BORDERS)
            if not plain and random.random() < (0.2 if near_border or position < sum(lengths) - 1 < 3 else 0):
                draft = draft.with_tensor(position - (not near_border), Tensor(random.choice(EMPTY_SHAPES)))
            elif random.random() < 0.2 and (shape := draft.scenario.tensors[position - 1].shape) and 0 not in shape:
                draft = draft.with_tensor(position, draft.scenario.tensors[position]._replace(shape=shape))
        if is_playable(draft.scenario):
            return draft


def _mutated(random: Random, draft: Draft) -> Draft:
    tensors, chance = draft.scenario.tensors, random.random() * (len(draft.scenario.tensors) + 4) / 4
    if chance < 0.15:
        field = random.choice(Timeline._fields)
        return draft._replace(timeline=draft.timeline._replace(**{field: getattr(draw_timeline(random), field)}))
    if chance < 0.4:
        groups, number = list(draft.groups), random.randrange(len(draft.groups))
        groups[number] = groups[number]._replace(settings=draw_settings(random))
        return draft._replace(groups=tuple(groups))
    if chance < 0.55 and len(tensors) < 40 and not draft.keeps_shapes:
        groups, number = list(draft.groups), random.randrange(len(draft.groups))
        own, at = groups[number].tensors, random.randrange(len(groups[number].tensors))
        instead = () if len(own) > 1 and random.random() < 0.5 else (own[at], _tidied(draw_tensor(random)))
        groups[number] = groups[number]._replace(tensors=own[:at] + instead + own[at + 1 :])
        return draft._replace(groups=tuple(groups))
    position, other = random.randrange(len(tensors)), draw_tensor(random)
    if random.random() < 0.25:
        other = other._replace(shape=random.choice((tensors[position - 1].shape,) * 4 + EMPTY_SHAPES[:1]))
    fields = random.sample(Tensor._fields[draft.keeps_shapes : -1], random.choice((1, 1, 2, 3)))
    return draft.with_tensor(position, tensors[position]._replace(**{name: getattr(other, name) for name in fields}))


class Search:
    """Changes one thing at a time, and keeps the change if it covers more than it costs."""

    def __init__(self, drafts: list[Draft], weights: Array, thrift: float) -> None:
        self.weights, self.thrift = weights, thrift
        self.counts, self.tracks = np.zeros(BASE**3, np.int32), Counter()
        self.drafts, self._places, self._tracks = list(drafts), [set() for _ in drafts], [set() for _ in drafts]
        for number, draft in enumerate(drafts):
            self._put(number, draft)

    def _put(self, number: int, draft: Draft) -> float:
        """The gain."""
        scenario, gain = draft.scenario, 0.0
        now, before = set(places(scenario)), self._places[number]
        for sign, changed in ((1, now - before), (-1, before - now)):
            for place in changed:
                met = met_by(*place)
                self.counts[met] += sign
                gain += sign * (self.weights[met[self.counts[met] == max(sign, 0)]].sum() - self.thrift * _cost(*place))
        solved = len(self.tracks)
        if {(p[0], p[1], p[2].tensor.absent) for p in now} != {(p[0], p[1], p[2].tensor.absent) for p in before}:
            self.tracks.update(needed := tracks(scenario))
            self.tracks -= Counter(self._tracks[number])
            self._tracks[number] = needed
        self.drafts[number], self._places[number] = draft, now
        return gain - self.thrift * _ORACLE_STEP * (len(self.tracks) - solved)

    def improve(self, random: Random, tries: int, heat: float) -> None:
        chances = [len(draft.scenario.tensors) + 6 for draft in self.drafts]
        for done in range(tries):
            (number,) = random.choices(range(len(self.drafts)), chances)
            draft = self.drafts[number]
            if (changed := _mutated(random, draft)) == draft or not is_playable(changed.scenario):
                continue
            if self._put(number, changed) < -random.expovariate(1) * heat * (1 - done / tries):
                self._put(number, draft)


def _cost(frame: Scenario, group: int, place, absences) -> float:
    actions = Counter(event.action for event in frame.events)
    steps, moves = actions[Action.STEP], actions.total() - actions[Action.STEP] - actions[Action.SET_LR]
    return (steps + moves / 4) * place.tensor.size * _ELEMENT_STEP + steps * _TENSOR_STEP + moves * _TENSOR_LOADED


def _witnesses(random: Random, drafts: int) -> dict[int, tuple[Draft, int]]:
    """For each combination that a random scenario was seen to meet, that scenario and the tensor's position."""
    found, seen = {}, np.zeros(BASE**3, bool)
    for number in range(drafts):
        lengths = random.choice([(1,), (1,), (2,), (3,), (1, 1), (1, 1), (1, 2), (2, 1, 1)])
        lengths = random.choice([(68,), (30, 38), (60, 8)]) if number % 40 == 0 else lengths
        draft = random_draft(random, lengths, plain=random.random() < 0.25)
        for position, place in enumerate(places(draft.scenario)):
            met = met_by(*place)
            found |= dict.fromkeys(met[~seen[met]].tolist(), (draft, position))
            seen[met] = True
    return found


def _completed(random: Random, done: list[Scenario], wanted: Array, witnesses) -> list[Scenario]:
    """Further scenarios, each grown from the witness of a combination that is still missing."""
    weights, more = np.zeros(BASE**3), []
    weights[np.setdiff1d(wanted, met_in(done))] = 1
    while (missing := np.flatnonzero(weights)).size:
        draft, position = witnesses[int(missing[0])]
        weights[missing[0]] = 1e6
        for other in range(len(draft.scenario.tensors) - 1, -1, -1) if len(draft.scenario.tensors) > 8 else ():
            tensor = draft.scenario.tensors[other]  # a long list is there for its length
            if abs(other - position) > 1 and tensor.size:
                draft = draft.with_tensor(other, Tensor((2,), absent=tensor.absent))
        draft = draft if missing[0] in met_in([draft.scenario]) else witnesses[int(missing[0])][0]
        search = Search([draft], weights, thrift=0.1)
        search.improve(random, 250, heat=0)
        more.append(search.drafts[0].scenario)
        weights[met_in(more[-1:])] = 0
    return more


def _pruned(scenarios: list[Scenario]) -> list[Scenario]:
    """Without the tensors that no pair needs, and that meet too few triples for their cost."""
    kept = list(scenarios)
    for number in reversed(range(len(kept))):
        weights = np.where(is_pair(np.arange(BASE**3)), 1e6, 1.0)
        weights[met_in(kept[:number] + kept[number + 1 :])] = 0

        def worth(scenario: Scenario, weights: Array = weights) -> float:
            return weights[met_in([scenario])].sum() - _THRIFT / 3 * sum(_cost(*place) for place in places(scenario))

        for length in (44, 40, 34, 28, 16, 6, 2, 1):
            for start in range(len(kept[number].tensors) - length, -1, -1):
                fewer = kept[number].keeping(i for i in range(len(kept[number].tensors)) if not 0 <= i - start < length)
                if is_playable(fewer) and worth(fewer) > worth(kept[number]):
                    kept[number] = fewer
    return kept


def _promoted(default: list[Scenario], deep: list[Scenario]) -> list[Scenario]:
    """The default set, with the deep scenarios that are best for their cost, until it has its share of the triples."""
    chosen, met = list(default), [met_in([scenario]) for scenario in deep]
    costs = [
        sum(_cost(*place) for place in places(scenario)) + _ORACLE_STEP * len(tracks(scenario)) for scenario in deep
    ]
    triples = np.count_nonzero(~is_pair(met_in(default + deep)))
    while np.count_nonzero(~is_pair(have := met_in(chosen))) < _SHARE * triples:
        chosen.append(deep[int(np.argmax([len(np.setdiff1d(own, have)) for own in met] / np.array(costs)))])
    return chosen


def _write(name: Covering, scenarios: list[Scenario]) -> None:
    def short(tensor: Tensor) -> tuple:
        return tensor[
            : max((i + 1 for i, pair in enumerate(zip(tensor, Tensor(), strict=True)) if pair[0] != pair[1]), default=0)
        ]

    rows = ([[(list(map(short, g.tensors)), g.settings, g.late) for g in s.groups], s.events] for s in scenarios)
    name.path.write_text("[\n" + ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows) + "\n]\n")
    covering.load.cache_clear()
    assert covering.load(name) == scenarios
    tensors = [tensor for scenario in scenarios for tensor in scenario.tensors]
    large, solved = sum(tensor.size > 2**16 for tensor in tensors), len(set().union(*map(tracks, scenarios)))
    print(
        f"{name}: {len(scenarios)} scenarios, {len(tensors)} tensors, {large} large, {solved} oracle steps", flush=True
    )


def _one_list(random: Random, weights: Array) -> list[Scenario]:
    drafts = []
    while len(drafts) < 16:
        groups = (
            Group(tuple(_tidied(draw_tensor(random)._replace(shape=s)) for s in shapes), draw_settings(random))
            for shapes in _ONE_LIST
        )
        drafts += [
            draft for draft in [Draft(tuple(groups), draw_timeline(random), True)] if is_playable(draft.scenario)
        ]
    search = Search(drafts, weights, thrift=1)
    search.improve(random, 40_000, heat=4)
    return [draft.scenario for draft in search.drafts]


def main() -> None:
    random = Random(0)
    weights = np.where(is_pair(np.arange(BASE**3)), _PAIR_WEIGHT, 1.0)
    witnesses = _witnesses(random, 50_000)
    search = Search(
        [random_draft(random, n, plain=i % 4 == 1 and i > 5) for i, n in enumerate(_DEFAULT_LISTS)], weights, _THRIFT
    )
    search.improve(random, 220_000, heat=3)
    default = [draft.scenario for draft in search.drafts]
    feasible = np.union1d(list(witnesses), met_in(default))
    default += _completed(random, default, feasible[is_pair(feasible)], witnesses)
    default.sort(key=lambda scenario: len(scenario.tensors))
    pruned = _pruned(default)
    _write(Covering.ONE_LIST, _one_list(random, weights * is_pair(np.arange(BASE**3))))
    deep = [scenario for scenario in default if scenario not in pruned] + _completed(
        random, default, feasible, witnesses
    )
    _write(Covering.DEFAULT, chosen := _promoted(pruned, deep))
    _write(Covering.DEEP, [scenario for scenario in deep if scenario not in chosen])
    met = met_in(chosen)
    pairs, triples = np.count_nonzero(is_pair(met)), np.count_nonzero(~is_pair(met))
    print(f"{pairs:,} pairs, and {triples:,} of {np.count_nonzero(~is_pair(feasible)):,} triples")


if __name__ == "__main__":
    main()
