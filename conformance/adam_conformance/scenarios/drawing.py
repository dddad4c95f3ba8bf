"""Random scenarios, for the deep search and for building the covering set."""

import math
from functools import cache
from random import Random
from typing import NamedTuple

from adam_conformance.scenarios import shapes
from adam_conformance.scenarios.layouts import MAY_BE_REFUSED, Layout
from adam_conformance.scenarios.model import (
    ADD_GROUPS,
    BYSTANDER,
    DECAY,
    ORDINARY,
    RESUME,
    RESUME_ELSEWHERE,
    ROLL_BACK,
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
)
from adam_oracle.equations import Setting, Settings

LATE_T = 10**6
# A step between the save and the load shows the bits that the resumed run must give.
CHECKPOINTS: tuple[tuple[Event, ...], ...] = (
    (),
    (SAVE,),
    (SAVE, STEP, RESUME),
    (SAVE, STEP, RESUME_ELSEWHERE),
    (SAVE, STEP, ROLL_BACK),
    (SAVE, STEP, RESUME_ELSEWHERE, STEP, ROLL_BACK),
    (SAVE, STEP, RESUME, STEP, RESUME_ELSEWHERE),
    (SAVE, STEP, RESUME, STEP, ROLL_BACK),
)
# α before the first, second, third and fifth step.
SCHEDULES: tuple[tuple[float | None, ...], ...] = (
    (None, None, None, None),
    (None, 0.11, 0.53, 0.3),
    (0.53, 0.0, 0.3, 0.0),
    (0.53, 1e-3, 0.3, None),
    (0.0, None, 0.3, 1e-3),
)
ABSENCES = ((0,), (1, 2), (3, 4))
EMPTY_SHAPES = ((0,), (0, 3), (2, 0, 2))


class Timeline(NamedTuple):
    checkpoint: tuple[Event, ...]
    schedule: tuple[float | None, ...]
    early: bool  # the checkpoint comes before the first step
    jumps: bool
    adds_groups: bool
    adds_after_checkpoint: bool
    bystander: bool
    short: bool  # it ends with the third step

    @property
    def events(self) -> tuple[Event, ...]:
        first, second, third, fifth = ([] if lr is None else [Event(Action.SET_LR, lr)] for lr in self.schedule)
        added = [ADD_GROUPS] * self.adds_groups
        return (
            *[Event(Action.JUMP, LATE_T)] * self.jumps, *first, *self.checkpoint * self.early, STEP,
            *second, *added * (not self.adds_after_checkpoint), *[BYSTANDER] * self.bystander, STEP,
            *third, *self.checkpoint * (not self.early), *added * self.adds_after_checkpoint, STEP,
            *[STEP, *fifth, *[STEP] * (1 + self.adds_groups)] * (not self.short),
        )  # fmt: skip


def draw_timeline(random: Random) -> Timeline:
    switches = (random.random() < 0.4 for _ in Timeline._fields[2:])
    return Timeline._make((random.choice(CHECKPOINTS), random.choice(SCHEDULES), *switches))


def draw_settings(random: Random) -> Settings:
    settings = Settings() if random.random() < 0.2 else ORDINARY
    if settings == ORDINARY and random.random() < 0.15:
        settings = settings._replace(betas=(settings.betas[1],) * 2)
    for setting in list(Setting)[:-1] if settings != Settings() else ():
        settings = setting.put(settings, 0.0) if random.random() < 0.25 else settings
    return settings._replace(weight_decay=random.choice((0.0, DECAY, DECAY, 1.0, 1 / (settings.lr or ORDINARY.lr))))


@cache
def _shapes_up_to(size: int) -> list[shapes.Shape]:
    return [shape for shape in shapes.catalogue() if math.prod(shape) <= size]


def draw_tensor(random: Random) -> Tensor:
    def sometimes(chance: float) -> bool:
        return random.random() < chance

    layouts = [layout for layout in Layout if layout not in MAY_BE_REFUSED]
    largest = random.choices((*shapes.SIZE_BORDERS[:1], *shapes.SIZE_BORDERS[2:]), (6, 2, 1))[0]
    return Tensor(
        () if sometimes(0.1) else random.choice(_shapes_up_to(2 * largest)),
        random.choice(list(Gradient)),
        random.choice(list(Extent)),
        random.choice(list(Theta) if sometimes(0.5) else (Theta.FED_BACK, Theta.CHANGED)),
        random.choice(layouts[:5] if sometimes(0.7) else layouts),
        random.choice(layouts[:5] if sometimes(0.7) else layouts),
        random.choice(list(When)) if sometimes(0.2) else When.ALWAYS,
        random.choice(list(Memory)) if sometimes(0.3) else Memory.FRESH,
        random.choice(ABSENCES) if sometimes(0.2) else (),
    )


def draw_scenario(random: Random) -> Scenario:
    """With settings and gradients of any size. It may not be playable."""
    groups = []
    for _ in range(random.randint(1, 4)):
        settings = draw_settings(random)
        if random.random() < 0.5:
            lr, eps, decay = (2 ** random.uniform(*powers) for powers in ((-20, 2), (-40, 0), (-10, 1)))
            betas = 1 - 2 ** random.uniform(-12, 0), 1 - 2 ** random.uniform(-12, 0)
            settings = Settings(lr, betas, eps, random.choice((0.0, decay)))
        tensors = [draw_tensor(random) for _ in range(random.randint(1, 5))]
        tensors[random.randrange(len(tensors)) : 0] = [Tensor(random.choice(EMPTY_SHAPES))] * (random.random() < 0.2)
        groups.append(Group(tuple(tensors), settings, late=random.random() < 0.5))
    events = draw_timeline(random).events + (STEP,) * random.choice((0, 0, 0, 7, 35))
    return Scenario(tuple(groups), events, magnitude=random.choice((0, random.randint(-30, 8))))
