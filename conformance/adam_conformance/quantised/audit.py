"""An adapter that judges each of its own steps from the state that it showed before that step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from adam_conformance.adapter import Ability, State
from adam_conformance.adapters.driver import Driver
from adam_conformance.adapters.implementation import Build
from adam_conformance.judge import Failure, difference
from adam_conformance.quantised.probe import Quantisation
from adam_conformance.quantised.trials import MOMENTS, Seen
from adam_conformance.runner.results import Finding
from adam_conformance.stepwise import Elements, Rules, confirmed, from_stored, judge
from adam_oracle.dialects import Dialect
from adam_oracle.equations import Settings
from adam_oracle.numbers import FAST, Array
from adam_oracle.precision import Precision

WRONG_STEP = Finding("quantised-step", "θ is not what its own dequantised state gives", "Look at the quantised path.")
# Where the quantiser is unknown, a moment must still come back roughly, unless its scale may be clamped.
_ROUGHLY, _MAY_BE_CLAMPED = 0.5, 2.0**-20


class Standard(NamedTuple):
    """What the steps are held to."""

    quantisation: Quantisation
    dialect: Dialect
    precisions: Mapping[str, Precision]  # by dtype
    tally: Callable[[int, int], None]  # is told the conclusive results, and all that were judged
    judges_codes: bool = False
    judges_absent: bool = True


@dataclass(frozen=True)
class _Tensor:
    settings: Settings
    moments: dict[str, Array] | None  # as last shown; None where they could not be read
    t: int = 0
    has_missed: bool = False


class _Stepped(NamedTuple):
    position: int
    before: _Tensor
    grad: Array
    param: Array
    result: Array
    strides: Sequence[Sequence[int]]  # of the arrays as they were handed over


class Audited:
    def __init__(self, build: Build, standard: Standard, params: list[Array], **keywords: Any) -> None:
        self._driver, self._standard = Driver(build, keywords, params), standard
        self._tensors: list[_Tensor] = []
        self._adopt(params, keywords)

    def _adopt(self, params: list[Array], keywords: dict[str, Any]) -> None:
        settings = Settings(*(keywords[name] for name in Settings._fields)).validated()
        self._tensors += [_Tensor(settings, dict.fromkeys(MOMENTS, np.zeros(param.shape))) for param in params]

    def add_group(self, params: list[Array], **keywords: Any) -> None:
        self._driver.add_group(keywords, params)
        self._adopt(params, keywords)

    def _change(self, method: Ability, **changes: Any) -> None:
        self._driver.call(method, *changes.values())
        self._tensors = [replace(tensor, settings=tensor.settings._replace(**changes)) for tensor in self._tensors]

    def set_lr(self, lr: float) -> None:
        self._change(Ability.SET_LR, lr=lr)

    def set_betas(self, betas: tuple[float, float]) -> None:
        self._change(Ability.SET_BETAS, betas=betas)

    def get_state(self) -> State:
        return self._driver.state()

    def _read(self) -> None:
        """A tensor that has yet to take a step may have no state to show."""
        state = self._driver.state() if all(tensor.t for tensor in self._tensors) else None
        for i, tensor in enumerate(self._tensors):
            if tensor.t:
                self._tensors[i] = replace(
                    tensor, moments=state and {"m": state["m"][i].copy(), "v": state["v"][i].copy()}
                )

    def set_state(self, state: State) -> None:
        self._driver.call(Ability.SET_STATE, state)
        for i in range(len(state["m"])):
            self._tensors[i] = replace(self._tensors[i], t=state["t"])
        self._read()

    def save(self) -> tuple[object, list[_Tensor]]:
        return self._driver.call(Ability.SAVE), list(self._tensors)

    def load(self, saved: tuple[object, list[_Tensor]]) -> None:
        self._driver.call(Ability.LOAD, saved[0])
        self._tensors = list(saved[1])
        self._read()
        for old, new in zip(saved[1], self._tensors, strict=True):
            for name in MOMENTS if old.moments and new.moments else ():
                assert old.moments is not None
                assert new.moments is not None
                if how := difference(old.moments[name], new.moments[name], ("saved", "loaded")):
                    cause = Finding(
                        "resume", f"{name} does not come back bit for bit", "Keep the codes and the scales as they are."
                    )
                    raise Failure(f"After a load, {name} is not what was saved: {how}", cause)

    def repeat_step(self, grads: list[Array], params: list[Array], count: int) -> list[Array]:
        results = self._driver.repeat(grads, params, count)
        self._tensors = [replace(tensor, t=tensor.t + count) for tensor in self._tensors]
        self._read()
        return results

    def step(self, grads: list[Array | None], params: list[Array]) -> list[Array]:
        return self._judged(grads, params, lambda: self._driver.step(grads, params))

    def scaled_step(
        self, grads: list[Array | None], params: list[Array], scale: float, unscale_first: bool
    ) -> list[Array]:
        unscaled = [grad if grad is None else np.asarray(grad / grad.dtype.type(scale)) for grad in grads]
        if all(grad is None or np.isfinite(grad).all() for grad in grads):
            return self._judged(
                unscaled, params, lambda: self._driver.scaled_step(unscaled, params, scale, unscale_first)
            )
        return self._driver.scaled_step(unscaled, params, scale, unscale_first)

    def _judged(self, grads: list[Array | None], params: list[Array], step: Callable[[], list[Array]]) -> list[Array]:
        inputs = {
            i: (grad.copy(), params[i].copy(), (params[i].strides, grad.strides))
            for i, grad in enumerate(grads)
            if grad is not None
        }
        before, results = list(self._tensors), step()
        self._tensors = [
            replace(x, t=x.t + 1) if i in inputs else replace(x, has_missed=True) for i, x in enumerate(before)
        ]
        self._read()
        alike: dict[tuple[Settings, int, str], list[_Stepped]] = {}
        for i, (grad, param, strides) in inputs.items():
            if before[i].moments and param.size and (self._standard.judges_absent or not before[i].has_missed):
                key = before[i].settings, before[i].t + 1, param.dtype.name
                alike.setdefault(key, []).append(_Stepped(i, before[i], grad, param, results[i], strides))
        for (settings, t, dtype), members in alike.items():
            self._judge(members, Rules(settings, t, self._standard.dialect, self._standard.precisions[dtype]))
        return results

    def _judge(self, members: list[_Stepped], rules: Rules) -> None:
        def joined(arrays: Any) -> Array:
            return np.concatenate(list(arrays), axis=None, dtype=np.float64)

        before = {
            name: joined(each.before.moments[name] for each in members if each.before.moments) for name in MOMENTS
        }
        before |= {"params": joined(each.param for each in members), "grads": joined(each.grad for each in members)}
        elements = Elements(before, {"params": joined(each.result for each in members)})
        shown = [moments for each in members if (moments := self._tensors[each.position].moments)]
        stored = {
            name: joined(each[name] for each in shown)
            for name in self._standard.quantisation.steps_from_stored
            if shown
        }
        ends = np.cumsum([each.param.size for each in members])
        if shown or not self._standard.quantisation.steps_from_stored:
            verdict = judge(elements, rules, from_stored(stored))
            if verdict.away is not None:
                at = int(np.argmax(verdict.away))
                wrong = members[int(np.searchsorted(ends, at, "right"))]
                lines = [f"  t={rules.t} {rules.settings}"] if stored else confirmed(elements.at(np.array([at])), rules)
                where = f"at step {rules.t}, in tensor {wrong.position} of shape {wrong.param.shape}"
                raise Failure("\n".join([f"{WRONG_STEP.summary}, {where}:", *lines]), WRONG_STEP)
            self._standard.tally(int(np.count_nonzero(verdict.conclusive)), verdict.conclusive.size)
        outcome = elements.outcome(rules) if stored or not shown else verdict.outcome
        for name in MOMENTS if shown else ():
            parts = (np.split(values, ends[:-1]) for values in (outcome.value(name), outcome.bound(name)))
            for each, moments, exact, error in zip(members, shown, *parts, strict=True):
                shape = each.param.shape
                self._judge_moment(
                    name, each, Seen(exact.reshape(shape), error.reshape(shape), FAST.array(moments[name]))
                )

    def _judge_moment(self, name: str, stepped: _Stepped, seen: Seen) -> None:
        quantisation, shape = self._standard.quantisation, seen.exact.shape
        where = f"at step {stepped.before.t + 1}, in tensor {stepped.position} of shape {shape}"
        if name not in quantisation.moments_of(shape):
            if not seen.is_plain:
                summary = f"the {name} that get_state shows is wrong, in a tensor that is not quantised"
                raise Failure(f"{summary}, {where}", Finding("exposed-state", summary))
        elif not self._standard.judges_codes or seen.is_plain:
            return
        elif name not in quantisation.learnt:
            largest = np.abs(seen.exact).max() + seen.error.max()
            if _MAY_BE_CLAMPED < largest < np.inf and not np.abs(seen.stored - seen.exact).max() <= _ROUGHLY * largest:
                summary = f"the stored {name} is off by more than half of its tensor's largest value"
                raise Failure(f"{summary}, {where}", Finding("quantiser", summary))
        elif departure := (quantiser := quantisation.learnt[name].quantiser).departure(*seen):
            # Blocks may follow the memory of a transposed parameter or gradient, as a flat kernel's do.
            orders = {
                tuple(np.argsort(-np.abs(strides), kind="stable")) for strides in stepped.strides if len(shape) > 1
            }
            if all(quantiser.departure(*(values.transpose(order) for values in seen)) for order in orders):
                place, lines = quantiser.describe(departure, seen.exact, seen.stored)
                summary = f"{name} is not stored as the nearest code at its block's own scale{place}"
                advice = "Take each block's scale from its own new values."
                raise Failure("\n".join([f"{summary}, {where}:", *lines]), Finding("quantiser", summary, advice))
