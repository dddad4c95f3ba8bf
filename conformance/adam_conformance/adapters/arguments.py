"""How a constructor spells the hyperparameters, and whether it takes the extra options."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

from adam_conformance.runner.options import Options
from adam_oracle.dialects import parse_dialect
from adam_oracle.errors import InputError

# Each hyperparameter's spellings. Two names stand for β₁ and β₂.
SPELLINGS: dict[str, tuple[tuple[str, ...], ...]] = {
    "lr": (("lr",), ("learning_rate",)),
    "betas": (("betas",), ("b1", "b2"), ("beta1", "beta2"), ("beta_1", "beta_2")),
    "eps": (("eps",), ("epsilon",)),
    "weight_decay": (("weight_decay",), ("wd",)),
}
USUAL: dict[str, tuple[str, ...]] = {ours: spellings[0] for ours, spellings in SPELLINGS.items()}
NO_DECAY_ADVICE = "If it is plain Adam, declare that: pass --adam-dialect=no-decay."
_SYMBOLS = {"lr": "α", "betas": "β", "eps": "ε", "weight_decay": "λ"}


def _named(names: tuple[str, ...], value: Any) -> dict[str, Any]:
    return dict(zip(names, value if len(names) == 2 else [value], strict=True))


def spelled_as(keys: Collection[str], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the settings that have a spelling among these keys, under it."""
    found = ((names, value) for ours, value in settings.items() for names in SPELLINGS[ours])
    return {k: v for names, value in found if all(n in keys for n in names) for k, v in _named(names, value).items()}


def symbol_of(key: str) -> str:
    return next((_SYMBOLS[ours] for ours, each in SPELLINGS.items() if any(key in names for names in each)), key)


class WrongSignature(InputError):
    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"{name} has the wrong signature: {problem}")


def signature_of(target: Any, name: str) -> inspect.Signature:
    try:
        return inspect.signature(target)
    except (TypeError, ValueError):
        raise InputError(f"{name} is an instance of {type(target).__name__}, not a class or a function") from None


class Arguments:
    """Passes every hyperparameter explicitly, so that no default of the constructor's can hide in a result."""

    def __init__(
        self,
        target: Any,
        name: str,
        given: Options,
        *,
        positional: int,
        usual: Mapping[str, tuple[str, ...]] = USUAL,
        ours_too: Collection[str] = (),
    ) -> None:
        """`ours_too` are options that the framework's adapter takes for itself."""
        options = {key: value for key, value in given.options.items() if key not in ours_too}
        signature = signature_of(target, name)
        parameters = signature.parameters
        open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        self.options = dict(options)
        self.names: dict[str, tuple[str, ...]] = {}
        for ours, spellings in SPELLINGS.items():
            found = next((names for names in spellings if all(n in parameters for n in names)), None)
            # **keywords may lead to a constructor that has no decay.
            if found or (open_ended and not (ours == "weight_decay" and "no-decay" in parse_dialect(given.dialect))):
                self.names[ours] = found or usual[ours]
            elif ours != "weight_decay" and not (ours == "eps" and given.fixed_eps is not None):
                wanted = " and ".join(usual[ours])
                hint = " (an optimizer without ε, such as Lion, is not Adam)" * (ours == "eps")
                raise WrongSignature(name, f"it does not take {wanted}{hint}")
        theirs = [name for names in self.names.values() for name in names]
        if clash := options.keys() & {*theirs, *SPELLINGS}:
            raise InputError(f"the option {min(clash)} cannot be set: the suite chooses the hyperparameters")
        if not open_ended and (unknown := options.keys() - parameters.keys()):
            raise InputError(f"{name} has no option {min(unknown)!r}; it takes {', '.join(parameters)}")
        try:
            signature.bind(*[None] * positional, **dict.fromkeys(theirs), **options)
        except TypeError as error:
            raise WrongSignature(name, str(error)) from None

        self.defaults: dict[str, Any] = {}
        for ours, names in self.names.items():
            values = [parameters[n].default if n in parameters else inspect.Parameter.empty for n in names]
            if all(isinstance(value, int | float | tuple | list) for value in values):
                self.defaults[ours] = values[0] if len(values) == 1 else tuple(values)

    def hyperparameters(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {k: v for ours, names in self.names.items() for k, v in _named(names, settings[ours]).items()}

    def keywords(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """What is no hyperparameter, such as `default_dtype`, passes through."""
        others = {key: value for key, value in settings.items() if key not in SPELLINGS}
        return self.hyperparameters(settings) | others | self.options
