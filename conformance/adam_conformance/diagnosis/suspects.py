"""Known faults, each as a small change to the one set of equations."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from adam_oracle import equations
from adam_oracle.equations import Average, Coefficients, Moments, Settings, State, Step
from adam_oracle.formats import BFLOAT16, FLOAT16, FLOAT32, Format
from adam_oracle.numbers import FAST, Array, Numbers
from adam_oracle.precision import Precision
from adam_oracle.solve import Stepper

Change = Callable[[Coefficients], Coefficients]
# Where a value lies on the border between two narrow numbers, the imitation may round the other way.
_ROUNDING_LEEWAY = 0.02
# Dividing by NumPy's zero gives an infinity where Python's would raise, and the model then gives no verdict.
_IEEE = FAST._replace(scalar=np.float64)
_MOMENTS = {"m": ("first",), "v": ("second",), "m and v": ("first", "second")}
OWN_PARAMS_ADVICE = (
    "Read `params` in each step. If it keeps master weights, declare them: --adam-precision=master=float32."
)
APPROXIMATE = (
    "the errors are those of approximate division, square root or power, as in fast GPU arithmetic",
    "Use the accurate ones. If it is intended, pass --adam-precision=approximate.",
)


class Suspect(NamedTuple):
    id: str
    summary: str
    advice: str
    stepper: Stepper
    leeway: float = 0.0
    free_running: bool = False


def with_coefficients(change: Change) -> Stepper:
    def stepper(k: Coefficients, state: State, grads: Array, params: Array, numbers: Numbers) -> Step:
        k = change(equations.coefficients(k.settings, k.t, k.dialect, _IEEE))
        first, second = (Average(*map(_IEEE.scalar, average)) for average in (k.first, k.second))
        return equations.step(k._replace(first=first, second=second), state, grads, params, numbers)

    return stepper


def with_settings(change: Callable[[Settings], Settings]) -> Stepper:
    return with_coefficients(lambda k: equations.coefficients(change(k.settings), k.t, k.dialect, _IEEE))


def _settings(change: Callable[[Settings], dict[str, Any]]) -> Stepper:
    return with_settings(lambda settings: settings._replace(**change(settings)))


def with_fields(change: Callable[[Coefficients], dict[str, Any]]) -> Stepper:
    return with_coefficients(lambda k: k._replace(**change(k)))


def _averages(sides: tuple[str, ...], change: Callable[[Average, Coefficients], dict[str, Any]]) -> Stepper:
    return with_fields(lambda k: {s: getattr(k, s)._replace(**change(getattr(k, s), k)) for s in sides})


def _corrections(sides: tuple[str, ...], correction: Callable[[Average, Coefficients], float]) -> Stepper:
    return _averages(sides, lambda average, k: {"correction": correction(average, k)})


def counting(count: Callable[[int], int], sides: tuple[str, ...] = ("first", "second")) -> Stepper:
    return _corrections(sides, lambda average, k: 1 - average.beta ** count(k.t))


def _with_state(
    used: Callable[[State, Moments], Moments] = lambda old, new: new,
    kept: Callable[[Step, Moments], Moments] = lambda step, new: new,
) -> Stepper:
    """`used` gives the moments that the update is made from, and `kept` those that the next step gets."""

    def stepper(k: Coefficients, state: State, grads: Array, params: Array, numbers: Numbers) -> Step:
        new = equations.accumulate(k, state, grads, params)
        step = equations.descend(k, state, used(state, new), params, numbers)
        return step._replace(moments=kept(step, new))

    return stepper


def with_gradients(change: Callable[[Array], Array]) -> Stepper:
    return lambda k, state, grads, *rest: equations.step(k, state, change(grads), *rest)


def _narrow(values: Any, format: Format) -> Any:
    return np.asarray(values).astype(format.dtype).astype(np.float64)[()]


def _counter_faults() -> Iterator[Suspect]:
    advice = "Count from t = 1, once for each step of each tensor."
    for name, sides in _MOMENTS.items():
        where = f"in the correction of {name}"
        yield Suspect("counter-off-by-one", f"t is off by one (t+1) {where}", advice, counting(lambda t: t + 1, sides))
        for lagging in (lambda t: t - 1, lambda t: max(t - 1, 1)):
            yield Suspect("counter-off-by-one", f"t is off by one (t-1) {where}", advice, counting(lagging, sides))
    yield Suspect("counter-stuck", "the step counter stays at 1", advice, counting(lambda t: 1))
    for twice in (lambda t: 2 * t, lambda t: 2 * t - 1):
        yield Suspect("counter-doubled", "the step counter advances twice in each step", advice, counting(twice))


def _correction_faults() -> Iterator[Suspect]:
    advice = "Divide m by 1-β₁^t, and v by 1-β₂^t under the root."
    for name, sides in _MOMENTS.items():
        if len(sides) == 1:
            stepper = _corrections(sides, lambda a, k: 1)
            yield Suspect("missing-correction", f"the bias correction of {name} is missing", advice, stepper)
        stepper = _corrections(sides, lambda a, k: 1 / a.correction)
        yield Suspect("wrong-correction", f"the correction multiplies {name}, not divides", advice, stepper)
    wrong: dict[str, tuple[str, Callable[[Average, Coefficients], float]]] = {
        "v's correction is applied outside the square root": ("v", lambda a, k: a.correction**2),
        "v's correction is put under the square root twice": ("v", lambda a, k: a.correction**0.5),
        "v is corrected with β₁": ("v", lambda a, k: k.first.correction),
        "m is corrected with β₂": ("m", lambda a, k: k.second.correction),
        "the two corrections are swapped": (
            "m and v",
            lambda a, k: (k.second if a is k.first else k.first).correction,
        ),
        "the corrections are applied twice": ("m and v", lambda a, k: a.correction**2),
        "the corrections are (1-β)^t, not 1-β^t": ("m and v", lambda a, k: a.weight**k.t),
    }
    for summary, (name, correction) in wrong.items():
        yield Suspect("wrong-correction", summary, advice, _corrections(_MOMENTS[name], correction))


def _moment_faults() -> Iterator[Suspect]:
    advice = "Keep m = β₁·m + (1-β₁)·g and v = β₂·v + (1-β₂)·g², uncorrected, and use the new values."
    yield Suspect("swapped-betas", "β₁ and β₂ are swapped", advice, _settings(lambda s: {"betas": s.betas[::-1]}))
    for name, sides in _MOMENTS.items():
        keys = name.split(" and ")

        def old(state: State, new: Moments, keys: list[str] = keys) -> Moments:
            return new._replace(**{key: getattr(state, key) for key in keys})

        def unstored(step: Step, new: Moments, old: Callable[..., Moments] = old) -> Moments:
            return old(step.old_state, new)

        def corrected(step: Step, new: Moments, keys: list[str] = keys) -> Moments:
            values = {"m": step.numerator, "v": step.radicand}
            return new._replace(**{key: values[key] for key in keys})

        faults = {
            f"the update uses {name} from the step before": _with_state(used=old),
            f"the new {name} is never stored": _with_state(kept=unstored),
            f"{name} is stored after the bias correction": _with_state(kept=corrected),
            f"the factor 1-β is missing from {name}": _averages(sides, lambda a, k: {"weight": 1.0}),
            f"β and 1-β are swapped in {name}": _averages(sides, lambda a, k: {"beta": a.weight, "weight": a.beta}),
        }
        yield from (
            Suspect("wrong-moments", summary.replace("and v is", "and v are"), advice, stepper)
            for summary, stepper in faults.items()
        )


def _ignored_settings() -> Iterator[Suspect]:
    advice = "Use the value that the constructor is given."
    fixed: dict[str, Callable[[Settings], dict[str, Any]]] = {
        "α is ignored, and 1e-3 is used": lambda s: {"lr": 1e-3},
        "β₁ is ignored, and 0.9 is used": lambda s: {"betas": (0.9, s.betas[1])},
        "β₂ is ignored, and 0.999 is used": lambda s: {"betas": (s.betas[0], 0.999)},
        "the betas are ignored, and (0.9, 0.999) is used": lambda s: {"betas": (0.9, 0.999)},
        "λ is ignored, and 0.01 is used": lambda s: {"weight_decay": 0.01},
    }
    yield from (Suspect("ignored-setting", summary, advice, _settings(change)) for summary, change in fixed.items())
    for eps in (0.0, 1e-8, 1e-7, 1e-6, 1e-5):
        stepper = _settings(lambda s, eps=eps: {"eps": eps})  # type: ignore[misc]
        yield Suspect(
            "wrong-epsilon",
            f"ε is ignored, and {eps:g} is used",
            f"{advice} If ε is built in, pass --adam-fixed-eps={eps:g}.",
            stepper,
        )


def _epsilon_faults() -> Iterator[Suspect]:
    def clamped(k: Coefficients, state: State, grads: Array, params: Array, numbers: Numbers) -> Step:
        floor = numbers._replace(sqrt=lambda v_hat: np.maximum(np.sqrt(v_hat) - k.eps, 0))
        step = equations.step(k, state, grads, params, floor)
        return step._replace(root=np.sqrt(step.radicand))

    def in_root(eps: Callable[[Coefficients], float]) -> Stepper:
        return with_fields(lambda k: {"dialect": k.dialect | {"eps-in-root"}, "eps": eps(k)})

    faults = {
        "the denominator is max(√v̂, ε)": clamped,
        "ε is added under the root, before the bias correction": in_root(lambda k: k.eps / k.second.correction),
        "ε² is added under the root": in_root(lambda k: k.eps**2),
        "ε is multiplied by √(1-β₂^t)": with_fields(lambda k: {"eps": k.eps * k.second.correction**0.5}),
    }
    yield from (Suspect("wrong-epsilon", s, "Divide by √v̂ + ε.", stepper) for s, stepper in faults.items())


def _decay_faults() -> Iterator[Suspect]:
    factors: dict[str, Callable[[Coefficients], float]] = {
        "has the wrong sign": lambda k: -1,
        "is applied twice": lambda k: 2 - k.decay,
        "is doubled": lambda k: 2,
        "is halved": lambda k: 0.5,
        "is multiplied by α twice": lambda k: k.lr,
        "divides θ by 1+α·λ": lambda k: 1 / (1 + k.decay),
        "uses the step size α/(1-β₁^t)": lambda k: 1 / k.first.correction,
        "uses the step size α·√(1-β₂^t)/(1-β₁^t)": lambda k: k.second.correction**0.5 / k.first.correction,
    }
    advice = "Take α·λ·θ off the parameter as it was before the step."
    for summary, factor in factors.items():
        stepper = with_fields(lambda k, factor=factor: {"decay": k.decay * factor(k)})  # type: ignore[misc]
        yield Suspect("wrong-decay", f"decay {summary}", advice, stepper)
    both = with_fields(lambda k: {"l2": k.settings.weight_decay})
    yield Suspect("wrong-decay", "λ·θ is added to the gradient, and decay is applied as well", advice, both)


def _narrowing(format: Format) -> Iterator[Suspect]:
    def narrow(values: Any) -> Any:
        return _narrow(values, format)

    advice = "Keep it in the parameters' type, and in float32 at least."
    both = ("first", "second")
    betas = (
        _settings(lambda s: {"betas": (narrow(s.betas[0]), narrow(s.betas[1]))}),
        _settings(lambda s: {"betas": (s.betas[0], narrow(s.betas[1]))}),
        _corrections(both, lambda a, k: 1 - narrow(a.beta) ** k.t),
        _averages(both, lambda a, k: {"beta": narrow(a.beta), "weight": 1 - narrow(a.beta)}),
    )
    yield from (Suspect("narrowed-betas", f"β is rounded to {format.name}", advice, stepper) for stepper in betas)
    for symbol, field in (("α", "lr"), ("ε", "eps"), ("λ", "weight_decay")):
        stepper = _settings(lambda s, field=field: {field: narrow(getattr(s, field))})  # type: ignore[misc]
        yield Suspect("narrowed-setting", f"{symbol} is rounded to {format.name}", advice, stepper)
    declare = f"{advice} If it is intended, pass --adam-precision="
    for name in _MOMENTS:
        keys = name.split(" and ")

        def rounded(_: object, new: Moments, keys: list[str] = keys) -> Moments:
            return new._replace(**{key: narrow(getattr(new, key)) for key in keys})

        summary = f"{name} {'is' if len(keys) == 1 else 'are'} stored in {format.name}"
        option = f"{declare}{keys[0] if len(keys) == 1 else 'state'}={format.name}."
        for stepper in (_with_state(kept=rounded), _with_state(used=rounded, kept=rounded)):
            yield Suspect("narrowed-state", summary, option, stepper, _ROUNDING_LEEWAY)
    yield Suspect("narrowed-gradients", f"gradients are rounded to {format.name}", advice, with_gradients(narrow))


def relative_error(excess: float, precision: Precision) -> Iterator[Suspect]:
    """An update that is too large by this share, without the decay and with it."""
    id, summary = "relative-error", f"the update has a constant relative error of {excess:+.2g}"
    advice = "Look for a stray factor, a mistyped constant, or an operation that always rounds one way."
    if excess == -1:
        id, summary, advice = (
            "no-update",
            "the update is missing: it does nothing",
            "Return the new parameters.",
        )
    elif abs(excess) < 30 * precision.scalar.unit:
        advice += " If it uses fast division or square root, pass --adam-precision=approximate."
    yield Suspect(id, summary, advice, with_fields(lambda k: {"lr": k.lr * (1 + excess)}))
    yield Suspect(
        id, summary, advice, with_fields(lambda k: {"lr": k.lr * (1 + excess), "decay": k.decay * (1 + excess)})
    )


def _accumulation_faults(calls: int) -> Iterator[Suspect]:
    advice = "Advance t and apply the decay once for each update, and use the mean of the gradients."
    faults = {
        "t counts the calls, not the updates": counting(lambda t: t * calls),
        "t counts the calls, from the first of each update": counting(lambda t: (t - 1) * calls + 1),
        "the decay follows the calls, not the updates": with_fields(lambda k: {"decay": 1 - (1 - k.decay) ** calls}),
        "the gradients are summed, not averaged": with_gradients(lambda grads: grads * calls),
        "the mean is divided by the number of calls again": with_gradients(lambda grads: grads / calls),
    }
    yield from (Suspect("accumulation", summary, advice, stepper) for summary, stepper in faults.items())


def suspects(precision: Precision) -> Iterator[Suspect]:
    """The likelier and simpler first: of two that fit equally well, the first is named."""
    yield from _accumulation_faults(precision.accumulate) if precision.accumulate > 1 else ()
    for family in (
        _counter_faults,
        _correction_faults,
        _moment_faults,
        _ignored_settings,
        _epsilon_faults,
        _decay_faults,
    ):
        yield from family()
    for format in (FLOAT32, FLOAT16, BFLOAT16):
        if format.unit > precision.params.unit:
            yield from _narrowing(format)
        elif format is precision.params is not precision.scalar:  # 1-β and 1-β^t need float32 even here
            yield from (suspect for suspect in _narrowing(format) if suspect.id == "narrowed-betas")
    summary = "it steps its own copy of the parameters, not the ones that it is given"
    yield Suspect("own-params", summary, OWN_PARAMS_ADVICE, equations.step, free_running=True)
    for limit in (1.0, 5.0, 10.0):
        stepper = with_gradients(lambda grads, limit=limit: np.clip(grads, -limit, limit))  # type: ignore[misc]
        summary = f"it has built-in clipping: gradients are clipped to ±{limit:g}"
        yield Suspect("clipped-gradients", summary, "Leave clipping to the caller.", stepper)
