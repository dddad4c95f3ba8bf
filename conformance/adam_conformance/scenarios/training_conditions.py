"""The conditions that a trainer brings: its checkpoints, loss scaler, dtypes, accumulation and shards.

The covering sets do not aim at them. They meet the others in the scenarios of training_sweeps.py.
"""

from collections.abc import Callable, Iterator

from adam_conformance.adapter import Ability
from adam_conformance.adapters.needs import Need
from adam_conformance.scenarios.condition import Condition, Family, of_events
from adam_conformance.scenarios.model import RESUME, SAVE, Action, Event, Scaling, Scenario, Sharding, Tensor
from adam_conformance.scenarios.owners import Owner

# An optimizer that clearly refuses the conditions of these checks is not checked there.
REFUSABLE = frozenset({
    Owner.EMPTY_GROUP, Owner.MIXED_DTYPES, Owner.DEFAULT_DTYPE, Owner.LOSS_SCALE, Owner.UNSCALED_FIRST,
    Owner.CHANGED_BETAS, Owner.ARRAY_SETTINGS, Owner.COMPLEX,
})  # fmt: skip


def _of_scenario(
    words: str,
    owner: Owner,
    has: Callable[[Scenario], object],
    undo: Callable[[Scenario], Scenario],
    *needs: Need,
    family: Family | None = None,
) -> Condition:
    return Condition(words, None, owner, lambda s: [undo(s) if has(s) else s], needs, family=family)


def _of_event(words: str, owner: Owner, action: Action, *needs: Need, instead: Event | None = None) -> Condition:
    return of_events(words, owner, action, instead)._replace(holds=None, needs=needs)


def _checkpoints() -> Iterator[Condition]:
    yield _of_scenario(
        "",  # the condition of absent gradients has the words
        Owner.NO_GRADIENT_YET,
        lambda s: SAVE in s.events and any(tensor.absent for tensor in s.tensors),
        lambda s: s.with_tensors(tensor._replace(absent=()) for tensor in s.tensors),
        Ability.SAVE, Ability.LOAD, Ability.ABSENT_GRADIENTS,
    )  # fmt: skip
    yield _of_scenario(
        "α is set by a real scheduler",
        Owner.SCHEDULE,
        lambda s: s.scheduler,
        lambda s: s._replace(scheduler=False),
        Ability.SCHEDULER,
    )
    words = "it is saved and resumed between the calls of one update"
    yield _of_event(words, Owner.BETWEEN_CALLS, Action.INTERRUPT, Ability.BEGIN_UPDATE, Ability.SAVE, Ability.LOAD)


def _loss_scaling() -> Iterator[Condition]:
    yield _of_scenario(
        "the loss is scaled",
        Owner.LOSS_SCALE,
        lambda s: s.scaling is not Scaling.NONE,
        lambda s: s.without(Action.OVERFLOW)._replace(scaling=Scaling.NONE),
        Ability.SCALED_STEP,
        family=Family.SCALING,
    )
    yield _of_scenario(
        "the loss is scaled, and the caller has unscaled the gradients",
        Owner.UNSCALED_FIRST,
        lambda s: s.scaling is Scaling.UNSCALED_FIRST,
        lambda s: s._replace(scaling=Scaling.LEFT_TO_THE_STEP),
        Ability.SCALED_STEP,
        family=Family.SCALING,
    )
    yield _of_event("a gradient has overflowed", Owner.OVERFLOW, Action.OVERFLOW, Ability.SCALED_STEP)


def _lists_and_settings() -> Iterator[Condition]:
    def filled(scenario: Scenario) -> Scenario:
        return scenario._replace(groups=tuple(group for group in scenario.groups if group.tensors))

    def under(dtype: str) -> Condition:
        words = f"the global default dtype is {dtype}"
        return _of_scenario(
            words,
            Owner.DEFAULT_DTYPE,
            lambda s: s.default_dtype == dtype,
            lambda s: s._replace(default_dtype=""),
            Ability.DEFAULT_DTYPE,
        )

    needs = (Ability.ADD_GROUP, Ability.EMPTY_GROUPS)
    yield _of_scenario(
        "a group has no tensors",
        Owner.EMPTY_GROUP,
        lambda s: not all(g.tensors for g in s.groups),
        filled,
        *needs,
        family=Family.GROUPS,
    )
    yield _of_scenario(
        "the first group has no tensors",
        Owner.EMPTY_GROUP,
        lambda s: s.groups and not s.groups[0].tensors,
        lambda s: s._replace(groups=(*s.groups[1:], s.groups[0])),
        *needs, Ability.STARTS_EMPTY,
        family=Family.GROUPS,
    )  # fmt: skip
    yield _of_scenario(
        "the tensors have different dtypes",
        Owner.MIXED_DTYPES,
        lambda s: any(tensor.dtype for group in s.groups for tensor in group.tensors),
        lambda s: s.with_tensors(tensor._replace(dtype="") for tensor in s.tensors),
        Ability.MIXED_DTYPES,
    )
    yield _of_scenario(
        "", Owner.QUANTISER, lambda s: s.judges_codes, lambda s: s._replace(judges_codes=False), Ability.QUANTISED
    )
    yield from map(under, ("bfloat16", "float64"))
    yield _of_event("β is changed in mid-run", Owner.CHANGED_BETAS, Action.SET_BETAS, Ability.SET_BETAS)
    yield _of_scenario(
        "α and β are given as tensors",
        Owner.ARRAY_SETTINGS,
        lambda s: s.array_settings,
        lambda s: s._replace(array_settings=False),
        Ability.ARRAY_SETTINGS,
    )
    yield _of_scenario(
        "the parameters are complex",
        Owner.COMPLEX,
        lambda s: s.is_complex,
        lambda s: s._replace(is_complex=False),
        Ability.COMPLEX_PARAMS,
    )


def _shards() -> Iterator[Condition]:
    def by_length(
        words: str, owner: Owner, has: Callable[[int, int], bool], instead: Callable[[int, int], int]
    ) -> Condition:
        """`has` and `instead` take the length of the sharded axis, and the number of ranks."""

        def changed(tensor: Tensor, ranks: int) -> Tensor:
            axis, shape = tensor.sharded_axis, tensor.shape
            if axis is None or not tensor.size or not has(shape[axis], ranks):
                return tensor
            return tensor._replace(shape=(*shape[:axis], instead(shape[axis], ranks), *shape[axis + 1 :]))

        def undo(scenario: Scenario) -> Scenario:
            return scenario.with_tensors(changed(tensor, scenario.ranks) for tensor in scenario.tensors)

        return _of_scenario(words, owner, lambda s: s.ranks, undo, Ability.SHARDS, family=Family.SHARDS)

    def placed(words: str, owner: Owner, sharding: Sharding) -> Condition:
        def undo(scenario: Scenario) -> Scenario:
            tensors = scenario.tensors
            return scenario.with_tensors(
                t._replace(sharding=Sharding.ROWS) if t.sharding is sharding else t for t in tensors
            )

        return _of_scenario(words, owner, lambda s: s.ranks, undo, Ability.SHARDS)

    yield by_length(
        "a tensor's shards are uneven",
        Owner.UNEVEN_SHARDS,
        lambda n, ranks: n % ranks > 0,
        lambda n, ranks: n + -n % ranks,
    )
    yield by_length(
        "a rank's shard of a tensor is empty",
        Owner.EMPTY_SHARDS,
        lambda n, ranks: -(-n // ranks) * (ranks - 1) >= n,
        lambda n, ranks: ranks * ranks + 1,
    )
    yield placed("a tensor is replicated", Owner.REPLICATED, Sharding.REPLICATED)
    yield placed("a tensor is sharded by columns", Owner.COLUMN_SHARDS, Sharding.COLUMNS)
    words = "a checkpoint is loaded on another number of ranks"
    yield _of_event(words, Owner.OTHER_RANKS, Action.RESHARD, Ability.SHARDS, instead=RESUME)._replace(
        family=Family.LOAD
    )


TRAINING_CONDITIONS = (*_checkpoints(), *_loss_scaling(), *_lists_and_settings(), *_shards())
