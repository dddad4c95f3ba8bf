"""The one table of conditions: what can vary in a scenario, how to take it away, and which check answers for it."""

from collections.abc import Callable, Iterator

from adam_conformance.adapter import Ability, Trait
from adam_conformance.scenarios import shapes
from adam_conformance.scenarios.condition import (
    Condition,
    Family,
    Situation,
    Tier,
    of_events,
    of_settings,
    of_shape,
    of_tensors,
    of_value,
)
from adam_conformance.scenarios.layouts import BACKWARDS, BROADCAST_AXIS, MAY_BE_REFUSED, Layout, placement
from adam_conformance.scenarios.model import (
    DECAY,
    IN_PART,
    LOADS,
    OTHER,
    RESUME,
    SAVE,
    STEP,
    Action,
    Event,
    Extent,
    Gradient,
    Group,
    Memory,
    Scenario,
    Tensor,
    Theta,
    When,
    unfold,
)
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.training_conditions import TRAINING_CONDITIONS
from adam_oracle.equations import Setting, Settings

# Multi-tensor kernels launch this many tensors at a time.
LAUNCH_BORDERS = (24, 30, 36, 48, 64, 110)
_SHORT_LIST, _LATE_IN_LIST = 8, 64


def _settings() -> Iterator[Condition]:
    def at_zero(setting: Setting, owner: Owner) -> Condition:
        return of_settings(
            f"{setting} = 0", owner, lambda s: not setting.of(s), lambda s: setting.put(s, setting.of(OTHER))
        )

    def decay(words: str, owner: Owner, has: Callable[[Settings], bool], instead: float) -> Condition:
        return of_settings(words, owner, has, lambda s: s._replace(weight_decay=instead), Family.DECAY)

    def is_ordinary(settings: Settings) -> bool:
        """A zero takes a term out of the update, and with it any fault in that term."""
        return min(settings.lr, *settings.betas, settings.eps) > 0 and settings.lr * settings.weight_decay < 1

    yield Condition("λ = 0", lambda s: not s.state.settings.weight_decay)
    yield Condition("α, β and ε are above 0, and α·λ is below 1", lambda s: is_ordinary(s.state.settings))
    decaying = decay("λ > 0", Owner.DECAY, lambda s: s.weight_decay > 0, 0.0)
    yield decaying._replace(holds=lambda s: s.state.settings.weight_decay == DECAY and s.state.settings.lr > 0)
    yield decay("λ = 1", Owner.DECAY, lambda s: s.weight_decay == 1, DECAY)
    yield decay("α·λ = 1", Owner.FULL_DECAY, lambda s: s.lr * s.weight_decay == 1, DECAY)
    yield at_zero(Setting.EPS, Owner.EPS_ZERO)
    yield at_zero(Setting.BETA1, Owner.BETA1_ZERO)
    yield at_zero(Setting.BETA2, Owner.BETA2_ZERO)
    yield at_zero(Setting.LR, Owner.LR_ZERO).only_where(lambda s: not s.state.earlier_lrs)
    yield of_settings(
        "β₁ = β₂",
        Owner.PLAIN,
        lambda s: s.betas[0] == s.betas[1] > 0,
        lambda s: s._replace(betas=(s.betas[0] / 2, s.betas[1])),
    ).meeting(Tier.PAIRS)
    yield of_settings(
        "α, β and ε are the defaults",
        Owner.DEFAULTS,
        lambda s: s[:3] == Settings()[:3],
        lambda s: OTHER._replace(weight_decay=s.weight_decay),
        Family.DEFAULTS,
    )


def _schedules() -> Iterator[Condition]:
    def never_to_zero(scenario: Scenario) -> list[Scenario]:
        zero, other = Event(Action.SET_LR, 0.0), Event(Action.SET_LR, OTHER.lr / 2)
        return [scenario._replace(events=tuple(other if event == zero else event for event in scenario.events))]

    changed = of_events("α is changed", Owner.SCHEDULE, Action.SET_LR, family=Family.SCHEDULE).needing(Ability.SET_LR)
    yield changed._replace(
        holds=lambda s: bool(s.state.earlier_lrs) and 0 not in (*s.state.earlier_lrs, s.state.settings.lr)
    )
    yield Condition(
        "α starts at 0 and is changed",
        lambda s: s.state.earlier_lrs[:1] == (0,) and s.state.settings.lr > 0,
        tier=Tier.PAIRS,
    )
    yield Condition("α is changed from 0", lambda s: 0 in s.state.earlier_lrs and s.state.settings.lr > 0)
    yield changed._replace(
        words="α is changed to 0",
        holds=lambda s: bool(s.state.earlier_lrs) and not s.state.settings.lr,
        owner=Owner.WARM_UP,
        undo=never_to_zero,
    )


def _gradients() -> Iterator[Condition]:
    def in_part(kind: Gradient) -> Callable[[Tensor], bool]:
        return lambda tensor: tensor.gradient is kind and tensor.extent is not Extent.WHOLE

    def at(steps: Callable[[int], bool], condition: Condition) -> Condition:
        return condition.only_where(lambda s: steps(s.taken))

    yield Condition("the gradient rises", lambda s: s.tensor.gradient is Gradient.RISING)
    yield at(bool, of_value("the gradient falls", Owner.FALLING, Gradient.FALLING))
    yield at(bool, of_value("the gradient changes sign", Owner.SIGN_CHANGES, Gradient.ALTERNATING))
    yield of_value("the gradient is zero", Owner.AT_REST, Gradient.ZERO)
    late_start = of_value("the first gradients are zero", Owner.LATE_START, Gradient.ZERO_AT_FIRST)
    yield at(lambda taken: taken > 1, late_start).meeting(Tier.PAIRS)
    pause = of_value("the gradient is zero after others", Owner.PAUSE, Gradient.ZERO_AFTER_OTHERS)
    yield at(lambda taken: taken in (2, 4), pause)
    yield of_value("the gradient is tiny", Owner.TINY, Gradient.TINY)
    yield of_value("the gradient is huge", Owner.HUGE, Gradient.HUGE, Family.HUGE)
    nan = of_value("a gradient is NaN", Owner.NAN_GRADIENT, Gradient.NAN, Family.NAN)
    yield nan
    yield at(bool, of_value("a gradient is infinite", Owner.INFINITE_GRADIENT, Gradient.INFINITE)).meeting(Tier.PAIRS)
    yield of_tensors(
        "a whole tensor's gradient is NaN",
        Owner.NAN_TENSOR,
        lambda tensor: tensor.gradient is Gradient.NAN and tensor.extent is Extent.WHOLE,
        lambda tensor: tensor._replace(extent=Extent.SOME),
        Family.NAN,
    )._replace(holds=None)
    yield of_tensors(
        "some of a tensor's gradients are huge",
        Owner.HUGE_NEIGHBOUR,
        in_part(Gradient.HUGE),
        lambda tensor: tensor._replace(extent=Extent.WHOLE),
        Family.HUGE,
    )._replace(holds=None)
    yield Condition(
        "that is so of the whole tensor",
        lambda s: s.tensor.gradient is not Gradient.RISING and s.tensor.extent is Extent.WHOLE,
    )
    for extent, tier in ((Extent.SOME, Tier.TRIPLES), (Extent.MOST_ROWS, Tier.PAIRS)):
        words = f"that is so of {'some elements' if extent is Extent.SOME else 'most rows'} only"
        yield of_value(words, Owner.SPARSE, extent)._replace(
            holds=lambda s, extent=extent: (
                s.tensor.extent is extent and s.tensor.gradient is not Gradient.RISING and s.tensor.size > 3
            ),  # type: ignore[misc]
            tier=tier,
        )
    absent = of_tensors(
        "a tensor has no gradient at some step",
        Owner.BESIDE_ABSENT,
        lambda tensor: bool(tensor.absent),
        lambda tensor: tensor._replace(absent=()),
    )
    yield absent._replace(holds=lambda s: s.after_absent, needs=(Ability.ABSENT_GRADIENTS,))
    yield Condition(
        "that tensor itself is judged",
        lambda s: s.taken < s.state.steps - 1,
        Owner.ABSENT,
        lambda scenario: [scenario._replace(judges_absent=False)],
        (Ability.ABSENT_GRADIENTS,),
    )


def _parameters() -> Iterator[Condition]:
    yield Condition("θ is fed back", lambda s: s.tensor.theta is Theta.FED_BACK and s.taken > 0)
    set_by_caller = (Theta.CHANGED, Theta.ZERO, *IN_PART)
    yield of_tensors(
        "the caller changes θ between steps",
        Owner.CHANGED_PARAMS,
        lambda tensor: tensor.theta in set_by_caller,
        lambda tensor: tensor._replace(theta=Theta.FED_BACK),
        Family.THETA,
    )._replace(holds=lambda s: s.tensor.theta is Theta.CHANGED and s.taken > 0, needs=(Trait.OWNS_PARAMS,))
    for words, owner, value in (
        ("θ is zero at every step", Owner.ZERO_PARAMS, Theta.ZERO),
        ("the caller changes only a few elements of θ", Owner.ONE_ELEMENT_CHANGED, Theta.CHANGED_IN_PART),
        ("θ and the gradient each have one sign, but for a zero in θ", Owner.ONE_ELEMENT_CHANGED, Theta.ONE_SIGNED),
        ("an element of θ is NaN", Owner.NAN_PARAMETER, Theta.NAN_IN_PART),
    ):
        yield of_value(words, owner, value, Family.THETA, Theta.CHANGED).needing(Trait.OWNS_PARAMS).meeting(Tier.PAIRS)
    for words, owner, habit in (
        ("the constructor got other values of θ", Owner.OTHER_AT_CONSTRUCTION, Theta.OTHER_AT_CONSTRUCTION),
        ("the caller writes θ into the last result", Owner.EDITED_IN_PLACE, Memory.SAME_PARAMETER),
    ):
        yield of_value(words, owner, habit).needing(Trait.OWNS_PARAMS).meeting(Tier.PAIRS)


def _shapes() -> Iterator[Condition]:
    def rank(count: int, owner: Owner) -> Condition:
        return of_shape(f"a tensor has {count} dimensions", owner, lambda shape: len(shape) == count)

    yield rank(0, Owner.SCALARS)
    yield Condition("a tensor has 1 dimension", lambda s: len(s.tensor.shape) == 1)
    yield from (rank(count, Owner.RANKS).needing(Trait.IGNORES_SHAPES) for count in range(2, 6))
    yield of_shape("a tensor's rows divide by 64", Owner.RANKS, shapes.has_wide_rows)
    unit_axis = of_shape("a tensor has an axis of size 1", Owner.UNIT_AXES, shapes.has_unit_axis)
    yield unit_axis.needing(Trait.IGNORES_SHAPES).meeting(Tier.PAIRS)
    yield of_shape("a tensor's size is no multiple of 64", Owner.TAILS, shapes.has_tail)
    yield Condition("a tensor is small", lambda s: s.tensor.size <= shapes.SIZE_BORDERS[1])
    for border, owner in zip(
        shapes.SIZE_BORDERS, (Owner.BLOCKS, Owner.BLOCKS, Owner.CHUNKS, Owner.MILLION), strict=True
    ):
        larger = of_shape(f"a tensor has more than {border:,} elements", owner, shapes.larger_than(border), Family.SIZE)
        yield larger if border in shapes.SIZE_BORDERS[1:3] else larger._replace(holds=None)


def _in_parts(length: int) -> Callable[[Scenario], list[Scenario]]:
    return lambda s: [s.keeping(range(start, start + length)) for start in range(0, len(s.tensors), length)]


def _distinct_shapes(scenario: Scenario) -> list[Scenario]:
    seen: list[shapes.Shape] = []
    tensors: list[Tensor | None] = []
    for tensor in scenario.tensors:
        shape, repeats = tensor.shape, seen.count(tensor.shape)
        seen.append(shape)
        grown = (
            tensor._replace(shape=(shape[0] + (2 if shapes.has_tail(shape) else 64) * repeats, *shape[1:]))
            if shape
            else None
        )
        tensors.append(grown if repeats and tensor.size else tensor)
    return [scenario.with_tensors(tensors)]


def _places() -> Iterator[Condition]:
    def near_border(offset: int) -> Callable[[Situation], bool]:
        return lambda s: any(border + offset in s.after_empty for border in LAUNCH_BORDERS)

    def no_late_empties(scenario: Scenario) -> list[Scenario]:
        tensors = enumerate(scenario.tensors)
        return [scenario.with_tensors(t if t.size or i < _SHORT_LIST else Tensor() for i, t in tensors)]

    yield Condition("a tensor is the first of its list", lambda s: s.position == 0)
    yield Condition("a tensor is the last of its list", lambda s: s.last)
    yield Condition(
        "no tensor of the list is strided, empty, absent or NaN", lambda s: s.in_plain_list, tier=Tier.PAIRS
    )
    yield Condition("there are several tensors", None, Owner.LIST, _in_parts(1), family=Family.LIST)
    yield Condition(
        "the list is long",
        lambda s: s.position >= _LATE_IN_LIST,
        Owner.LIST,
        _in_parts(_SHORT_LIST),
        family=Family.LIST,
    )
    yield Condition(
        "two tensors have the same shape", lambda s: s.after_its_like, Owner.EQUAL, _distinct_shapes, shrinks=False
    )
    empty = of_tensors(
        "a tensor is empty",
        Owner.EMPTY,
        lambda t: not t.size,
        lambda t: t._replace(shape=shapes.PLAIN_SHAPE),
        Family.EMPTY,
    )
    yield empty._replace(holds=lambda s: bool(s.after_empty))
    yield Condition(
        "an empty tensor comes late in the list", None, Owner.LAUNCHES, no_late_empties, family=Family.EMPTY
    )
    for offset, place in ((-2, "just before"), (-1, "in"), (0, "just after")):
        yield Condition(f"an empty tensor is {place} the last slot of a launch", near_border(offset), tier=Tier.PAIRS)


def _groups() -> Iterator[Condition]:
    def ungrouped(scenario: Scenario) -> list[Scenario]:
        if len(scenario.groups) == 1:
            return [scenario]
        each = dict.fromkeys(group.settings for group in scenario.groups if group.tensors)
        groups = ((Group(tuple(scenario.tensors), settings),) for settings in each)
        return [scenario.without(Action.ADD_GROUPS)._replace(groups=one) for one in groups]

    def differing(setting: Setting) -> Condition:
        def undo(scenario: Scenario) -> list[Scenario]:
            value = setting.of(scenario.groups[-1].settings)
            return [scenario.with_settings(lambda settings: setting.put(settings, value))]

        return Condition(f"the groups differ in {setting}", None, Owner.GROUPS, undo)

    def decay_unlike_first(first: bool) -> Callable[[Situation], bool]:
        return lambda s: (
            s.group > 0 and s.first_group_decays is first and (s.state.settings.weight_decay > 0) is not first
        )

    yield Condition("a tensor is in the first group", lambda s: s.group == 0)
    yield Condition("a later group has decay and the first has none", decay_unlike_first(False))
    yield Condition("the first group has decay and a later one has none", decay_unlike_first(True))
    yield from map(differing, Setting)
    yield Condition(
        "there are several groups",
        lambda s: s.group > 0 and not s.added_late,
        Owner.GROUPS,
        ungrouped,
        (Ability.ADD_GROUP,),
        family=Family.GROUPS,
    )
    late = of_events("a group is added in mid-run", Owner.GROUPS, Action.ADD_GROUPS, family=Family.GROUPS)
    yield late._replace(holds=lambda s: s.added_late)


def _time() -> Iterator[Condition]:
    def at_most_four_steps(scenario: Scenario) -> list[Scenario]:
        fifth = (i for i, (_, groups) in enumerate(unfold(scenario)) if groups[0].steps > 4)
        return [scenario._replace(events=scenario.events[: next(fifth, None)])]

    def never_saved_early(scenario: Scenario) -> list[Scenario]:
        events, first = scenario.events, scenario.events.index(STEP) if STEP in scenario.events else 0
        at = events.index(SAVE) if SAVE in events[:first] else None
        return [scenario if at is None else scenario._replace(events=(*events[:at], STEP, *events[at:]))]

    def loaded_once(scenario: Scenario) -> list[Scenario]:
        loads = [i for i, event in enumerate(scenario.events) if event.action in LOADS]
        return [scenario._replace(events=tuple(e for i, e in enumerate(scenario.events) if i not in loads[1:]))]

    def saved_early(situation: Situation) -> bool:
        past = situation.past
        return Action.SAVE in past and Action.STEP not in past[: past.index(Action.SAVE)]

    yield Condition("it is the first step", lambda s: s.state.start + s.taken == 0)
    yield Condition(
        "it is the fifth step or a later one",
        lambda s: s.taken >= 4 and not s.state.start,
        Owner.LATER_STEPS,
        at_most_four_steps,
        family=Family.STEP,
    )
    yield of_events("t has been set to a very late step", Owner.LATE_T, Action.JUMP)._replace(
        holds=lambda s: s.state.start > 0, needs=(Ability.SET_STATE, Trait.OWNS_PARAMS)
    )
    yield of_events("another optimizer is built and steps", Owner.LIVE_OPTIMIZERS, Action.BYSTANDER).meeting(Tier.PAIRS)

    checkpoints = (Ability.SAVE, Ability.LOAD)
    yield Condition("", None, Owner.RESUME, lambda scenario: [scenario._replace(judges_bits=False)], checkpoints)
    saved = of_events("the optimizer is saved", Owner.RESUME, Action.SAVE, family=Family.LOAD)
    loaded = "a checkpoint is loaded into"
    elsewhere = of_events(
        f"{loaded} an optimizer built with other settings",
        Owner.RESUME_ELSEWHERE,
        Action.RESUME_ELSEWHERE,
        RESUME,
        Family.LOAD,
    )
    back = of_events(
        f"{loaded} an optimizer that has gone further", Owner.ROLLBACK, Action.ROLL_BACK, RESUME, Family.LOAD
    )
    for condition in (
        saved._replace(undo=lambda scenario: [scenario.without(Action.SAVE, *LOADS)]),
        of_events(f"{loaded} a new optimizer", Owner.RESUME, Action.RESUME, family=Family.LOAD),
        elsewhere.needing(Ability.SAVES_SETTINGS).meeting(Tier.PAIRS),
        back.needing(Trait.OWNS_PARAMS),
        Condition(
            "there is a second load", lambda s: sum(map(LOADS.__contains__, s.past)) > 1, Owner.RESUME, loaded_once
        ),
    ):
        # A checkpoint from before the first step has no moments to lose, so it cannot stand for a later one.
        yield condition.needing(*checkpoints, *condition.needs).only_where(lambda s: not saved_early(s))
        early = Condition(f"{condition.words}, before the first step", condition.holds, tier=Tier.PAIRS)
        yield early.only_where(saved_early)
    yield Condition(
        "the save comes before the first step",
        saved_early,
        Owner.EARLY_SAVE,
        never_saved_early,
        checkpoints,
        shrinks=False,
    )


def _memory() -> Iterator[Condition]:
    def strided(side: str, layout: Layout) -> Condition:
        def has(tensor: Tensor) -> bool:
            own = tensor.param_layout if side == "parameter" else tensor.grad_layout
            return own is layout and (layout is Layout.ONE_BUFFER or placement(layout, tensor.shape) is not None)

        def undo(tensor: Tensor) -> Tensor:
            plain = Layout.CONTIGUOUS
            return tensor._replace(param_layout=plain) if side == "parameter" else tensor._replace(grad_layout=plain)

        owner = Owner.PARAM_LAYOUT if side == "parameter" else Owner.GRAD_LAYOUT
        condition = of_tensors(
            f"the {side} is {layout}", Owner.ONE_BUFFER if layout is Layout.ONE_BUFFER else owner, has, undo
        )
        holds = (lambda s: has(s.tensor) and s.tensor.strided.includes(s.taken)) if layout in COVERED_LAYOUTS else None
        needs = (Trait.COPIES_ARRAYS, Trait.NO_NEGATIVE_STRIDES) if layout in BACKWARDS else (Trait.COPIES_ARRAYS,)
        return condition._replace(holds=holds, needs=needs)

    def never_mind_gradients(scenario: Scenario) -> list[Scenario]:
        return shared.undo(scenario._replace(judges_gradients=False))  # an overwritten gradient cannot be shared

    shared = of_value("two tensors share one gradient array", Owner.SHARED_GRADIENT, Memory.SHARED_GRADIENT)
    yield Condition(
        "both arrays are contiguous", lambda s: s.tensor.param_layout is s.tensor.grad_layout is Layout.CONTIGUOUS
    )
    yield Condition("", None, Owner.EXPOSED_STATE, lambda s: [s._replace(judges_state=False)], (Ability.GET_STATE,))
    yield Condition("", None, Owner.GRADIENTS_UNCHANGED, never_mind_gradients)
    yield of_value("the caller reuses the gradient's memory", Owner.GRADIENTS_REUSED, Memory.SAME_GRADIENT).meeting(
        Tier.PAIRS
    )
    yield shared._replace(holds=None, needs=(Trait.COPIES_ARRAYS,))
    for side in ("parameter", "gradient"):
        yield from (
            strided(side, layout) for layout in list(Layout)[1:] if side == "gradient" or layout not in BROADCAST_AXIS
        )
    yield of_tensors(
        "that layout changes between steps",
        Owner.PLAIN,
        lambda t: t.strided is not When.ALWAYS,
        lambda t: t._replace(strided=When.ALWAYS),
    )._replace(holds=None)
    yield of_tensors(
        "",
        Owner.BOTH_LAYOUTS,
        lambda t: bool(placement(t.param_layout, t.shape) and placement(t.grad_layout, t.shape)),
        lambda t: t._replace(grad_layout=Layout.CONTIGUOUS),
    )._replace(holds=None, needs=(Trait.COPIES_ARRAYS,))


COVERED_LAYOUTS = (Layout.TRANSPOSED, Layout.SLICED, Layout.CHANNELS_LAST, Layout.UNIT_STRIDES)
# Conditions without words say what is judged, or follow from others.
CONDITIONS = (
    *_shapes(),
    *_places(),
    *_settings(),
    *_schedules(),
    *_gradients(),
    *_parameters(),
    *_groups(),
    *_time(),
    *_memory(),
    *TRAINING_CONDITIONS,
)


def may_be_refused(scenario: Scenario) -> bool:
    return any(not MAY_BE_REFUSED.isdisjoint((t.param_layout, t.grad_layout)) for t in scenario.tensors)
