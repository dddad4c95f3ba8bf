"""The one interpreter: it plays a scenario on the adapter and on the oracle, and judges every step."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from adam_conformance.adapter import Ability, State
from adam_conformance.adapters.driver import Driver
from adam_conformance.adapters.subject import Subject
from adam_conformance.judge import (
    Element,
    Failure,
    Intervals,
    Mismatch,
    WrongValue,
    comparable,
    difference,
    wrong_elements,
)
from adam_conformance.runner.results import Finding
from adam_conformance.scenarios.arrays import Arrays
from adam_conformance.scenarios.lanes import SET_BY_CALLER, Step, Track, lanes_of
from adam_conformance.scenarios.model import (
    LOADS,
    OTHER,
    ROLL_BACK,
    SAVE,
    STEP,
    Action,
    Gradient,
    Group,
    GroupState,
    Memory,
    Scenario,
    Tensor,
    Theta,
    unfold,
)
from adam_conformance.scenarios.tiling import Tiling, flatten
from adam_oracle.equations import Settings
from adam_oracle.numbers import Array

_LARGE = 3000  # from here on a tensor is judged alone, by its period


class Batch(NamedTuple):
    """Tensors of one group that take the same steps, and so are gathered and judged in one pass."""

    group: int
    absent: tuple[int, ...]
    positions: list[int]
    tiling: Tiling
    set_by_caller: Array | None  # by element; None for none
    has_nan: bool


@lru_cache(maxsize=256)
def _batches(groups: tuple[tuple[Tensor, ...], ...]) -> list[Batch]:
    tensors = [tensor for group in groups for tensor in group]
    members: dict[tuple[int, tuple[int, ...], int], list[int]] = {}
    for position, number in enumerate(number for number, group in enumerate(groups) for _ in group):
        tensor = tensors[position]
        members.setdefault((number, tensor.absent, position if tensor.size > _LARGE else -1), []).append(position)
    batches = []
    for (number, absent, alone), positions in members.items():
        periods = [lanes_of(tensors[i], i - (tensors[i].memory is Memory.SHARED_GRADIENT)) for i in positions]
        if alone < 0:
            sizes = (tensors[i].size for i in positions)
            periods = [p if p.size == n else np.resize(p, n) for p, n in zip(periods, sizes, strict=True)]
        tiling = Tiling([tensors[i].shape for i in positions], np.concatenate(periods))
        given = tiling.gather(SET_BY_CALLER) if SET_BY_CALLER[tiling.lanes].any() else None
        has_nan = any(tensors[i].gradient is Gradient.NAN or tensors[i].theta is Theta.NAN_IN_PART for i in positions)
        batches.append(Batch(number, absent, positions, tiling, given, has_nan))
    return batches


class Progress(NamedTuple):
    """A batch after some steps."""

    track: Track
    theta: Array  # flat, as the implementation returned it
    before: "Progress | None" = None

    @property
    def history(self) -> list["Progress"]:
        return [*self.before.history, self] if self.before else [self]


class _Checkpoint(NamedTuple):
    snapshot: object
    progress: list[Progress]


class Interpreter:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.start = cache(lambda magnitude, t: Track(subject.dialect, subject.precision, magnitude, t))

    def play(self, scenario: Scenario, judging: bool = True) -> "Playback":
        """Raises a Failure at the first fault. The scenario must need no ability that the subject lacks."""
        playback = Playback(self, scenario, judging)
        playback.run()
        return playback

    def forget(self) -> None:
        """Let go of the oracle's solved steps."""
        self.start.cache_clear()

    def failure(self, scenario: Scenario) -> Failure | None:
        try:
            self.play(scenario)
        except Failure as failure:
            return failure
        return None


def _usable(scenario: Scenario, subject: Subject) -> Scenario:
    if not subject.refused and subject.fixed_eps is None:
        return scenario
    events = (e._replace(value=subject.usable_lr(e.value)) if e.action is Action.SET_LR else e for e in scenario.events)
    return scenario.with_settings(subject.usable)._replace(events=tuple(events))


class Playback:
    def __init__(self, interpreter: Interpreter, scenario: Scenario, judging: bool) -> None:
        self.interpreter, self.subject, self.judging = interpreter, interpreter.subject, judging
        self.scenario = scenario = _usable(scenario, self.subject)
        self.batches = _batches(tuple(group.tensors for group in scenario.groups))
        self.arrays = Arrays(scenario.tensors, judging and scenario.judges_gradients)
        start = interpreter.start(scenario.magnitude, 0)
        self.progress = [Progress(start, batch.tiling.gather(start.inputs.params)) for batch in self.batches]
        self.conclusive = self.judged = 0
        self._groups = tuple(GroupState(group.settings) for group in scenario.groups[: scenario.early_groups])
        self._compares_bits = scenario.judges_bits and SAVE in scenario.events
        self._first_results: dict[tuple[int, Track], Array] = {}

    def run(self) -> None:
        driver, saved = self._build(), _Checkpoint(None, [])
        for event, groups in unfold(self.scenario):
            earlier, self._groups = self._groups, groups
            if event.action is Action.STEP:
                self._step(driver)
            elif event.action is Action.SET_LR:
                driver.call(Ability.SET_LR, event.value)
            elif event.action is Action.JUMP:
                self._jump(driver, int(event.value))
            elif event.action is Action.ADD_GROUPS:
                for number in range(len(earlier), len(groups)):
                    driver.add_group(groups[number].settings, self._first_params(number))
            elif event.action is Action.BYSTANDER:
                twin = Group((Tensor(self.scenario.tensors[0].shape),), OTHER._replace(weight_decay=0.0))
                self.interpreter.play(self.scenario._replace(groups=(twin,), events=(STEP,)), self.judging)
            elif event.action is Action.SAVE:
                saved = _Checkpoint(driver.call(Ability.SAVE), list(self.progress))
            elif event.action in LOADS:
                self.progress = list(saved.progress)
                if event.action is not Action.ROLL_BACK:
                    driver = self._build(OTHER if event.action is Action.RESUME_ELSEWHERE else None)
                driver.call(Ability.LOAD, saved.snapshot)
                rescheduled = groups[0].earlier_lrs != earlier[0].earlier_lrs
                if event == ROLL_BACK and rescheduled and self.subject.unmet(Ability.SAVES_SETTINGS):
                    driver.call(Ability.SET_LR, groups[0].settings.lr)  # as its scheduler would
        if self.judging:
            self.arrays.require_guards_intact()

    @property
    def results(self) -> Array:
        """θ of every step that no load has undone, end to end."""
        return flatten([progress.theta for last in self.progress for progress in last.history])

    def _build(self, instead: Settings | None = None) -> Driver:
        first, *later = (instead or group.settings for group in self._groups)
        driver = self.subject.start(first, self._first_params(0))
        for number, settings in enumerate(later, 1):
            driver.add_group(self.subject.usable(settings), self._first_params(number))
        if self.subject.usable(first).lr != first.lr:  # the schedule has gone where the constructor will not
            driver.call(Ability.SET_LR, first.lr)
        return driver

    def _first_params(self, group: int) -> list[Array]:
        params: dict[int, Array] = {}
        for batch, progress in zip(self.batches, self.progress, strict=True):
            if batch.group == group:
                params |= self.arrays.for_constructor(batch.positions, batch.tiling.views(progress.theta))
        return [params[position] for position in sorted(params)]

    def _jump(self, driver: Driver, t: int) -> None:
        start, m, v = self.interpreter.start(self.scenario.magnitude, t), dict[int, Array](), dict[int, Array]()
        for i, batch in enumerate(self.batches):
            if batch.group < len(self._groups):
                self.progress[i] = self.progress[i]._replace(track=start)
                for moment, by_lane in zip((m, v), start.stored, strict=True):
                    moment.update(zip(batch.positions, batch.tiling.tensors(by_lane), strict=True))
        driver.call(Ability.SET_STATE, State(t=t, m=[m[i] for i in sorted(m)], v=[v[i] for i in sorted(v)]))

    def _step(self, driver: Driver) -> None:
        grads: dict[int, Array] = {}
        params: dict[int, Array] = {}
        tracks: dict[int, Track] = {}
        for i, batch in enumerate(self.batches):
            if batch.group >= len(self._groups):
                continue
            group, (track, theta, _), tiling = self._groups[batch.group], self.progress[i], batch.tiling
            taken = track.steps
            if group.steps - 1 not in batch.absent:
                track = track.after(group.settings)
                grads |= self.arrays.gradients(batch.positions, tiling.views(tiling.gather(track.inputs.grads)), taken)
                if batch.set_by_caller is not None:
                    theta = np.where(batch.set_by_caller, tiling.gather(track.inputs.params), theta)
            params |= self.arrays.parameters(batch.positions, tiling.views(theta), taken)
            tracks[i] = track

        order = range(len(params))
        results = driver.step([grads.get(position) for position in order], [params[position] for position in order])
        for i, track in tracks.items():
            before = self.progress[i] if self.batches[i].absent or not self.judging else None
            self.progress[i] = Progress(track, flatten([results[p] for p in self.batches[i].positions]), before)
        if self.judging:
            self._judge(driver, list(tracks))
        self.arrays.after_step(results)

    def _judge(self, driver: Driver, live: list[int]) -> None:
        stepped: list[tuple[Batch, Step]] = []
        for i in live:
            batch, (track, theta, before) = self.batches[i], self.progress[i]
            missed = track.steps < self._groups[batch.group].steps
            if missed and not self.scenario.judges_absent:
                continue
            if before and track is before.track:
                if difference(before.theta, theta, ("before", "after")):
                    raise Failure("a tensor moves or decays in a step in which it has no gradient")
            elif isinstance(track, Step):
                self._compare(batch, track, "params", theta, track.expected)
                self._require_nan_to_show(batch, track, theta)
                if self._compares_bits:
                    self._require_same_bits(i, track, theta)
                self.conclusive += batch.tiling.count(track.conclusive)
                self.judged += batch.tiling.size
                stepped.append((batch, track))
        # A tensor that has yet to take a step may have no state to show.
        if self.scenario.judges_state and all(self.progress[i].track.steps for i in live):
            self._judge_state(driver.state(), stepped, {self.progress[i].track.t for i in live})

    def _judge_state(self, state: State, stepped: list[tuple[Batch, Step]], counts: set[int]) -> None:
        for batch, step in stepped:
            for name, tensors in (("m", state["m"]), ("v", state["v"])):
                own = [tensors[position] for position in batch.positions]
                self._compare(batch, step, name, flatten(own) if len(own) > 1 else own[0].ravel(), step.moments[name])
        if len(counts) == 1 and not any(batch.absent for batch in self.batches) and state["t"] not in counts:
            raise Failure(f"get_state gives t = {state['t']} after step {counts.pop()}")

    def _compare(self, batch: Batch, step: Step, quantity: str, values: Array, expected: Intervals) -> None:
        tiling = batch.tiling
        if (wrong := wrong_elements(values, tiling.lanes, expected)) is None:
            return
        value = WrongValue.worst(values, wrong, tiling.lanes, expected, self.subject.precision.stored(quantity))
        member, place = tiling.locate(value.element)
        gradients = [float(earlier.inputs.grads[value.lane]) for earlier in step.history]
        theta = float(step.inputs.params[value.lane]) if SET_BY_CALLER[value.lane] or step.steps == 1 else None
        element = Element(
            batch.positions[member], tiling.shapes[member], place, step.t, step.settings, gradients, theta
        )
        raise Mismatch(quantity, element, value, wrong[tiling.spans[member]])

    def _require_nan_to_show(self, batch: Batch, step: Step, theta: Array) -> None:
        if batch.has_nan and (batch.tiling.gather(step.shows_nan) & ~np.isnan(comparable(theta))).any():
            message = f"a NaN at step {step.t} does not show in its own element, so a diverged run looks sound"
            raise Failure(message, Finding("nan-hidden", "a NaN is hidden", "Let it reach θ."))

    def _require_same_bits(self, batch: int, step: Step, theta: Array) -> None:
        """A step that was taken between a save and a load is taken again after it."""
        first = self._first_results.setdefault((batch, step), theta)
        if first is not theta and (how := difference(first, theta, ("unbroken", "resumed"))):
            cause = Finding("resume", "the results are within bounds, but not bit for bit those of an unbroken run")
            raise Failure(f"At step {step.t}, with {step.settings}, {how}", cause)
