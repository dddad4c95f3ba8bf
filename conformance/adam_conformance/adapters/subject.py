"""The subject of the checks: one implementation, in one precision and dialect."""

import re
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from adam_conformance.adapter import Ability, Trait
from adam_conformance.adapters.arguments import NO_DECAY_ADVICE
from adam_conformance.adapters.boundaries import Boundary, avoiding, find_refused
from adam_conformance.adapters.driver import Driver
from adam_conformance.adapters.implementation import OURS_ALONE, Build, Implementation
from adam_conformance.adapters.needs import WHY_UNMET, Need, features_of
from adam_conformance.adapters.state_probe import with_probed_state
from adam_conformance.judge import Blocked, BrokenAdapter, Crash, Hang, NotChecked
from adam_conformance.runner.results import Finding
from adam_conformance.supervision.trail import Trail
from adam_oracle.cases import Case
from adam_oracle.catalogue import DYADIC
from adam_oracle.dialects import Dialect
from adam_oracle.equations import Setting, Settings
from adam_oracle.formats import FLOAT32
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision

if TYPE_CHECKING:  # only a quantised run loads it
    from adam_conformance.quantised.probe import Quantisation

# The usual tensor: 64 + 15 elements reach both the body and the tail of a vectorised kernel.
WIDTH = 79
_WARM_UP = "learning-rate/warm-up"


@dataclass(eq=False)
class Subject:
    implementation: Implementation
    precision: Precision
    dialect: Dialect
    legacy: Implementation | None
    seed: int | None  # None unless the run is deep
    fixed_eps: float | None

    def __post_init__(self) -> None:
        self.name = self.precision.params.name
        self.build = self.implementation.build
        self.features: frozenset[Need] = frozenset()
        self.notes: list[str] = []
        self.connected = False
        self.quantisation: Quantisation | None = None
        self.refused: dict[Boundary, str] = {}  # by the constructor, each with its refusal
        self._refused_later: list[Boundary] = []  # as a new α too
        self.precisions = {self.name: self.precision}  # of all the dtypes that the run tests
        self.quick = False
        self.may_pack = True  # not after a death, whose check a pack would hide
        self.trail = Trail()
        self.fatal: frozenset[str] = frozenset()  # the checks that have ended an earlier process

    @property
    def deep(self) -> bool:
        return self.seed is not None

    @property
    def samples_shapes(self) -> bool:
        return self.implementation.compiles_per_shape and not self.deep

    @property
    def packs(self) -> bool:
        """Whether runs share an optimizer. Judging quantised state costs more than that would save."""
        return self.may_pack and not self.precision.quantised

    def smoke_test(self) -> Driver:
        """Two steps, of which only the form of the results matters."""
        if not self.implementation.offers(self.name):
            declared = ", ".join(self.implementation.dtypes or ())
            raise BrokenAdapter(f"{self.name} was asked for, but the implementation declares only {declared}")
        params = [np.ones(WIDTH, self.precision.params.dtype)]
        try:
            driver = self.start(DYADIC, params)
        except Crash as crash:
            if re.search(r"(?i)(unexpected|unrecognized|not recognized).*weight_decay", str(crash)):
                raise BrokenAdapter(f"its constructor does not take weight_decay. {NO_DECAY_ADVICE}") from None
            raise
        for _ in range(2):
            params = [array.copy() for array in driver.step([np.ones(WIDTH, self.precision.grads.dtype)], params)]
        return driver

    def connect(self) -> None:
        """Find out what the adapter can do, if it works at all."""
        driver = self.smoke_test()
        found = features_of(driver.adapter) - self.implementation.inapplicable
        if self.implementation.compiles_per_shape:
            found.add(Trait.COMPILES_PER_SHAPE)
        elif Trait.COMPILES_PER_SHAPE in found:
            self.notes.append("All shapes were run: to run a sample, set compiles_per_shape on the class.")
        if Ability.GET_STATE in found:
            driver.state()
        if getattr(driver.adapter, "state_slots", None):
            self.build, probed, note = with_probed_state(self.build, self.precision, self.dialect, WIDTH)
            found |= probed
            self.notes += [note] if note else []
        self.features = frozenset(found | {Trait.OWNS_PARAMS} if self.precision.owns_params else found)
        self.refused = find_refused(self._refusal, self.usable(DYADIC))
        if Ability.SET_LR in found:
            of_lr = (boundary for boundary in self.refused if boundary.setting is Setting.LR)
            self._refused_later = [boundary for boundary in of_lr if self._refusal(self.usable(DYADIC), boundary.value)]
        if self.precision.quantised:
            self._probe_quantisation()
        self.connected = True

    def _probe_quantisation(self) -> None:
        from adam_conformance.quantised.probe import Quantisation
        from adam_conformance.quantised.trials import SETTINGS, Trials

        if Ability.GET_STATE not in self.features:
            raise BrokenAdapter("quantised state can be judged only if get_state shows it, dequantised")
        # Gradients of 16 bits are too few to reach every code.
        wide = replace(self.precision, params=FLOAT32, grads=FLOAT32, m=FLOAT32, v=FLOAT32)
        precision = wide if self.implementation.offers(FLOAT32.name) else self.precision
        self.quantisation = Quantisation(Trials(self.build, precision, self.dialect, self.usable(SETTINGS)))
        self.notes += self.quantisation.notes
        self.features -= {Ability.COMPLEX_PARAMS, Ability.SAVE_IN_MEMORY, Ability.BEGIN_UPDATE}
        if self.quantisation.shape and not self.quantisation.failure:
            self.features |= {Ability.QUANTISED}

    def quantises(self, shapes: Iterable[tuple[int, ...]]) -> bool:
        return self.quantisation is not None and any(map(self.quantisation.moments_of, shapes))

    def audited(
        self, count: Callable[[int, int], None], judges_codes: bool = False, judges_absent: bool = True
    ) -> "Subject":
        """The same, but each step raises if it is not what the optimizer's own state before it gives."""
        from adam_conformance.quantised.audit import Audited, Standard

        assert self.quantisation
        standard = Standard(self.quantisation, self.dialect, self.precisions, count, judges_codes, judges_absent)
        return self.built_by(partial(Audited, self.build, standard))

    @property
    def is_repeatable(self) -> bool:
        return not (self.precision.stochastic or (self.quantisation and self.quantisation.is_stochastic))

    def _refusal(self, settings: Settings, new_lr: float | None = None) -> str:
        params = [np.ones(WIDTH, self.precision.params.dtype)]
        try:
            driver = Driver(self.build, self._with_fixed_eps(settings)._asdict(), params)
            if new_lr is not None:
                driver.call(Ability.SET_LR, new_lr)
                driver.step([np.ones(WIDTH, self.precision.grads.dtype)], params)
        except (Hang, BrokenAdapter):  # no refusal: the check that meets it will fail
            return ""
        except Crash as crash:
            return str(crash)
        return ""

    def require_accepted(self, check: str) -> None:
        """Raises for the one check that answers for a refused value."""
        if own := [boundary for boundary in self.refused if boundary.check == check]:
            summary = f"the constructor refuses {' and '.join(map(str, own))}"
            advice = "Accept it, or waive this one check: the others work round that value."
            raise Crash(f"{summary}: {self.refused[own[0]]}").caused_by(Finding("refused-value", summary, advice))
        if check == _WARM_UP and (zero := next((b for b in self._refused_later if not b.value), None)):
            raise Blocked(zero.check)

    def unmet(self, *needs: Need) -> str:
        """Why the first of these needs that is not met is not, or nothing."""
        need = next((need for need in needs if (need in self.features) == isinstance(need, Trait)), None)
        if name := need and self.implementation.own_names.get(need):
            return f"it does not declare {name}"
        return WHY_UNMET[need] if need else ""

    def require(self, *needs: Need) -> None:
        if not (reason := self.unmet(*needs)):
            return
        # What to add is named only where that would be enough.
        own, beyond = self.implementation.own_names, {*OURS_ALONE, *Trait, Ability.QUANTISED}
        beyond |= {*Ability} if own else set()
        lacking = [need for need in needs if self.unmet(need)]
        wants = [own.get(need, need.value) for need in lacking]
        raise NotChecked(
            reason, dict.fromkeys(wants) if all(need in own or need not in beyond for need in lacking) else ()
        )

    def require_exact_bits(self) -> None:
        if not self.is_repeatable:
            raise NotChecked("stochastic rounding gives other bits in each run")

    def built_by(self, build: Build) -> "Subject":
        """The same, with another constructor."""
        other = copy(self)
        other.build = build
        return other

    def _with_fixed_eps(self, settings: Settings) -> Settings:
        return settings if self.fixed_eps is None else settings._replace(eps=self.fixed_eps)

    def usable(self, settings: Settings) -> Settings:
        """The nearest settings that the constructor can be given."""
        return self._with_fixed_eps(avoiding(self.refused, settings))

    def usable_lr(self, lr: float) -> float:
        """The nearest α that set_lr can be given."""
        return avoiding(self._refused_later, Settings(lr)).lr if self._refused_later else lr

    def adapt(self, case: Case) -> Case:
        """The nearest case that this implementation can be given."""
        settings, steps = self.usable(case.settings), case.steps
        if self.refused:
            scheduled = case.changes_lr
            steps = tuple(s._replace(lr=self.usable_lr(s.lr) if scheduled else settings.lr) for s in steps)
        case = replace(case, settings=settings, steps=steps)
        return case.free_running() if Trait.OWNS_PARAMS in self.features else case

    def start(self, settings: Settings, params: list[Array]) -> Driver:
        return Driver(self.build, self.usable(settings)._asdict(), params)
