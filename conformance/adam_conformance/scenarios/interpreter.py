"""The one interpreter: it plays a scenario on the adapter and on the oracle, and judges every step."""

from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from adam_conformance.adapter import Ability, State
from adam_conformance.adapters.driver import Driver
from adam_conformance.adapters.proxies import OnTheDiagonals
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
from adam_conformance.scenarios.batches import Batch, Progress, batches_of
from adam_conformance.scenarios.lanes import SET_BY_CALLER, Step, Track
from adam_conformance.scenarios.model import (
    OTHER,
    SAVE,
    STEP,
    Action,
    Event,
    Group,
    GroupState,
    Scaling,
    Scenario,
    Sharding,
    Tensor,
    unfold,
)
from adam_conformance.scenarios.tiling import flatten
from adam_oracle.equations import Settings
from adam_oracle.numbers import Array


class _Checkpoint(NamedTuple):
    snapshot: object
    progress: list[Progress]


class Interpreter:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.start = cache(self._start)

    def _start(self, dtype: str, magnitude: int, t: int, multiplies: bool) -> Track:
        return Track(
            self.subject.dialect, self.subject.precisions[dtype or self.subject.name], magnitude, t, multiplies
        )

    def play(self, scenario: Scenario, judging: bool = True) -> "Playback":
        """Raises a Failure at the first fault. The scenario must need no ability that the subject lacks."""
        try:
            return Playback(self, scenario, judging).run()
        except Mismatch as mismatch:
            if scenario.is_complex or scenario.changes_betas:
                with suppress(Mismatch):
                    return Playback(self, scenario, judging, other_reading=True).run()
            raise mismatch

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
    """With the values that the implementation can be given."""
    if not subject.refused and subject.fixed_eps is None and not scenario.array_settings:
        return scenario

    def rounded(value: float) -> float:
        return float(subject.precision.scalar.dtype.type(value)) if scenario.array_settings else value

    def settings(given: Settings) -> Settings:
        lr, (beta1, beta2), eps, decay = subject.usable(given)
        return Settings(rounded(lr), (rounded(beta1), rounded(beta2)), eps, decay)

    events = (
        e._replace(value=rounded(subject.usable_lr(e.value))) if e.action is Action.SET_LR else e
        for e in scenario.events
    )
    return scenario.with_settings(settings)._replace(events=tuple(events))


class Playback:
    driver: Driver

    def __init__(
        self, interpreter: Interpreter, scenario: Scenario, judging: bool, other_reading: bool = False
    ) -> None:
        """Where two readings are right, the other is: |g|² for complex g, and running products for changed betas."""
        self._other_reading, multiplies = other_reading, other_reading and scenario.changes_betas
        self.interpreter, self.subject, self.judging = interpreter, interpreter.subject, judging
        self.scenario = scenario = _usable(scenario, self.subject)
        self.batches = batches_of(tuple(group.tensors for group in scenario.groups))
        # Unscaling in place is allowed.
        self.arrays = Arrays(
            scenario.tensors, judging and scenario.judges_gradients and scenario.scaling is Scaling.NONE
        )
        starts = (interpreter.start(batch.dtype, scenario.magnitude, 0, multiplies) for batch in self.batches)
        self.progress = [
            Progress(s, b.tiling.gather(s.inputs.params)) for s, b in zip(starts, self.batches, strict=True)
        ]
        self.conclusive = self.judged = 0
        # Quantised state leaves the oracle's track, so each step is then judged from the optimizer's own state.
        if self_audits := judging and self.subject.quantises(tensor.shape for tensor in scenario.tensors):
            self.subject = self.subject.audited(self._count, scenario.judges_codes, scenario.judges_absent)
        self._follows_lanes = not self_audits
        self.unlike_unbroken_run = ""  # how a step that was taken again after a load first differed
        self._groups = tuple(GroupState(group.settings) for group in scenario.groups[: scenario.early_groups])
        self._compares_bits = scenario.judges_bits and SAVE in scenario.events
        self._first_results: dict[tuple[int, Track], Array] = {}
        self._saved, self._interrupts, self._scaled_steps = _Checkpoint(None, []), False, 0

    def _count(self, conclusive: int, judged: int) -> None:
        self.conclusive += conclusive
        self.judged += judged

    def run(self) -> "Playback":
        self._build()
        for event, groups in unfold(self.scenario):
            earlier, self._groups = self._groups, groups
            if event.action is Action.STEP:
                self._step()
            else:
                self._happen(event, earlier)
        if self.judging:
            self.arrays.require_guards_intact()
        return self

    def _happen(self, event: Event, earlier: tuple[GroupState, ...]) -> None:
        match event.action:
            case Action.SET_LR:
                self.driver.call(Ability.SET_LR, event.value)
            case Action.SET_BETAS:
                self.driver.call(Ability.SET_BETAS, self._groups[0].settings.betas)
            case Action.JUMP:
                self._jump(int(event.value))
            case Action.ADD_GROUPS:
                for number in range(len(earlier), len(self._groups)):
                    self.driver.add_group(self._keywords(number), self._first_params(number))
            case Action.BYSTANDER:
                twin = Group((Tensor(self.scenario.tensors[0].shape),), OTHER._replace(weight_decay=0.0))
                self.interpreter.play(self.scenario._replace(groups=(twin,), events=(STEP,)), self.judging)
            case Action.OVERFLOW:
                self._overflow(int(event.value))
            case Action.INTERRUPT:
                self._interrupts = True
            case Action.HAND_OVER:
                self._hand_over(int(event.value))
            case Action.SAVE:
                self._saved = _Checkpoint(self.driver.call(Ability.SAVE), list(self.progress))
            case _:
                self._load(event.action, rescheduled=self._groups[0].earlier_lrs != earlier[0].earlier_lrs)

    def _load(self, action: Action, rescheduled: bool) -> None:
        self.progress = list(self._saved.progress)
        if action is not Action.ROLL_BACK:
            self._build(OTHER if action is Action.RESUME_ELSEWHERE else None, other_ranks=action is Action.RESHARD)
        self.driver.call(Ability.LOAD, self._saved.snapshot)
        if action is Action.ROLL_BACK and rescheduled and self.subject.unmet(Ability.SAVES_SETTINGS):
            self.driver.call(Ability.SET_LR, self._groups[0].settings.lr)  # as its scheduler would

    def _hand_over(self, further_steps: int) -> None:
        old, live = self.driver, self.driver.call(Ability.SAVE_IN_MEMORY)
        self._build()
        self.driver.call(Ability.LOAD, live)
        for _ in range(further_steps):
            grads, params, _ = self._inputs()
            old.step([grad if grad is None else -grad for grad in grads], params)

    @property
    def results(self) -> Array:
        """θ of every step that no load has undone, end to end."""
        return flatten([progress.theta for last in self.progress for progress in last.history])

    def _keywords(self, group: int, instead: Settings | None = None) -> dict[str, object]:
        settings = self.subject.usable(instead or self._groups[group].settings)
        keywords = settings._asdict()
        if self.scenario.array_settings:
            lr, *betas = (
                np.array(value, self.subject.precision.scalar.dtype) for value in (settings.lr, *settings.betas)
            )
            keywords |= {"lr": lr, "betas": tuple(betas)}
        tensors = self.scenario.groups[group].tensors
        if self.subject.implementation.ranks and any(tensor.sharding is not Sharding.ROWS for tensor in tensors):
            keywords["axes"] = [tensor.sharded_axis for tensor in tensors]
        return keywords

    def _build(self, instead: Settings | None = None, other_ranks: bool = False) -> None:
        scenario, build, lr = self.scenario, self.subject.build, (instead or self._groups[0].settings).lr
        extras = {"scheduler": scenario.scheduler, "default_dtype": scenario.default_dtype, "other_ranks": other_ranks}
        keywords = self._keywords(0, instead) | {key: value for key, value in extras.items() if value}
        self.driver = Driver(
            partial(OnTheDiagonals, build, self._other_reading) if scenario.is_complex else build,
            keywords,
            self._first_params(0),
        )
        for number in range(1, len(self._groups)):
            self.driver.add_group(self._keywords(number, instead), self._first_params(number))
        if keywords["lr"] != lr and not instead:  # the schedule has gone where the constructor will not
            self.driver.call(Ability.SET_LR, lr)

    def _first_params(self, group: int) -> list[Array]:
        params: dict[int, Array] = {}
        for batch, progress in zip(self.batches, self.progress, strict=True):
            if batch.group == group:
                params |= self.arrays.for_constructor(batch.positions, batch.tiling.views(progress.theta))
        return [params[position] for position in sorted(params)]

    def _jump(self, t: int) -> None:
        m, v = dict[int, Array](), dict[int, Array]()
        for i, batch in enumerate(self.batches):
            if batch.group < len(self._groups):
                start = self.interpreter.start(batch.dtype, self.scenario.magnitude, t, False)
                self.progress[i] = self.progress[i]._replace(track=start)
                for moment, by_lane in zip((m, v), start.stored, strict=True):
                    moment.update(zip(batch.positions, batch.tiling.tensors(by_lane), strict=True))
        self.driver.call(Ability.SET_STATE, State(t=t, m=[m[i] for i in sorted(m)], v=[v[i] for i in sorted(v)]))

    def _inputs(self, ahead: int = 0) -> tuple[list[Array | None], list[Array], dict[int, Track]]:
        """The gradients and parameters of the step that is due, or `ahead` of that; and by batch, where it leads."""
        grads: dict[int, Array] = {}
        params: dict[int, Array] = {}
        tracks: dict[int, Track] = {}
        for i, batch in enumerate(self.batches):
            if batch.group >= len(self._groups):
                continue
            group, (track, theta, _), tiling = self._groups[batch.group], self.progress[i], batch.tiling
            taken = track.steps
            if group.steps - 1 + ahead not in batch.absent:
                track = track.after(group.settings)
                grads |= self.arrays.gradients(batch.positions, tiling.views(tiling.gather(track.inputs.grads)), taken)
                if batch.set_by_caller is not None:
                    theta = np.where(batch.set_by_caller, tiling.gather(track.inputs.params), theta)
            params |= self.arrays.parameters(batch.positions, tiling.views(theta), taken)
            tracks[i] = track
        order = range(len(params))
        return [grads.get(position) for position in order], [params[position] for position in order], tracks

    def _scaled_step(self, grads: list[Array | None], params: list[Array]) -> list[Array]:
        self._scaled_steps += 1
        scale = 2.0 ** (3 + self._scaled_steps * 2 % 5)  # a power of two, so that it adds no rounding
        return self.driver.scaled_step(grads, params, scale, self.scenario.scaling is Scaling.UNSCALED_FIRST)

    def _overflow(self, which: int) -> None:
        grads, params, _ = self._inputs(ahead=1)
        if not (present := [grad for grad in grads if grad is not None and grad.size]):
            return
        present[which].flat[-1] = np.nan if which else np.inf
        before = [param.copy() for param in params]
        for old, new in zip(before, self._scaled_step(grads, params), strict=True):
            if self.judging and (how := difference(old, new, ("before", "after"))):
                cause = Finding("loss-scaling", "θ moves or decays in a step that should be skipped")
                raise Failure(f"θ changes in a step with an overflow: {how}", cause)

    def _step(self) -> None:
        grads, params, tracks = self._inputs()
        if self._interrupts:
            self.driver.call(Ability.BEGIN_UPDATE, grads, params)
            saved, self._interrupts = self.driver.call(Ability.SAVE), False
            self._build()
            self.driver.call(Ability.LOAD, saved)
        results = (
            self.driver.step(grads, params)
            if self.scenario.scaling is Scaling.NONE
            else self._scaled_step(grads, params)
        )
        for i, track in tracks.items():
            before = self.progress[i] if self.batches[i].absent or not self.judging else None
            self.progress[i] = Progress(track, flatten([results[p] for p in self.batches[i].positions]), before)
            if (
                self._compares_bits
                and not (before and track is before.track)
                and (self.scenario.judges_absent or not self.batches[i].absent)
            ):
                self._compare_bits(i, track, self.progress[i].theta)
        if self.judging:
            self._judge(list(tracks))
        self.arrays.after_step(results)

    def _judge(self, live: list[int]) -> None:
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
                if self._follows_lanes:
                    self._compare(batch, track, "params", theta, track.expected)
                    self._count(batch.tiling.count(track.conclusive), batch.tiling.size)
                    stepped.append((batch, track))
                self._require_nan_to_show(batch, track, theta)
        self._require_same_bits()
        # A tensor that has yet to take a step may have no state to show.
        if self.scenario.judges_state and all(self.progress[i].track.steps for i in live):
            self._judge_state(self.driver.state(), stepped, {self.progress[i].track.t for i in live})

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
        value = WrongValue.worst(values, wrong, tiling.lanes, expected, step.precision.stored(quantity))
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

    def _compare_bits(self, batch: int, track: Track, theta: Array) -> None:
        """A step that was taken between a save and a load is taken again after it."""
        first = self._first_results.setdefault((batch, track), theta)
        if first is not theta and not self.unlike_unbroken_run:
            self.unlike_unbroken_run = difference(first, theta, ("unbroken", "resumed"))

    def _require_same_bits(self) -> None:
        if self.unlike_unbroken_run:
            cause = Finding("resume", "the results are within bounds, but not bit for bit those of an unbroken run")
            raise Failure(f"At step {self._groups[0].steps}, {self.unlike_unbroken_run}", cause)
        if (
            self.subject.implementation.ranks
            and not self.subject.precision.stochastic
            and (how := self.driver.call(Ability.SHARDS))
        ):
            raise Failure(
                f"The copies of a replicated tensor differ: {how}", Finding("sharding", "the ranks' copies of θ differ")
            )
