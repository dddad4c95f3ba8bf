"""A script that repeats a failure: the calls of a small run, written down as they are made."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby

import numpy as np

from adam_conformance.adapters.subject import Subject
from adam_conformance.judge import Failure, Mismatch

_MOST_CALLS, _MOST_CHARACTERS, _LONGEST_PERIOD = 24, 4000, 8
_VIEW = """def view(values, strides):
    room = np.zeros(2 * (reach := values.size + int(np.abs(strides) @ values.shape)), values.dtype)
    array = np.lib.stride_tricks.as_strided(room[reach:], values.shape, np.multiply(strides, values.itemsize))
    array[...] = values
    return array"""


class _Unwritable(BaseException):
    """Not an Exception, which would be taken for the implementation's."""


def _source(value: object) -> str:
    if isinstance(value, list):
        runs = ((text, len(list(same))) for text, same in groupby(map(_source, value)))
        return f"[{', '.join(text if count == 1 else f'*({text} for _ in range({count}))' for text, count in runs)}]"
    if isinstance(value, dict):
        return f"dict({', '.join(f'{key}={_source(item)}' for key, item in value.items())})"
    if not isinstance(value, np.ndarray):
        return repr(value)
    flat = value.astype(np.float64).ravel()
    repeats = (n for n in range(1, _LONGEST_PERIOD + 1) if np.array_equal(flat[n:], flat[:-n], equal_nan=True))
    if not (period := next(repeats, 0)):
        raise _Unwritable
    text = f"np.array({flat[:period].tolist()}, {value.dtype.name!r})".replace("nan", "np.nan").replace("inf", "np.inf")
    text = text if value.shape == (period,) else f"np.resize({text}, {value.shape})"
    strides = tuple(stride // value.itemsize for stride in value.strides)
    return text if value.strides == value.copy().strides or not value.size else f"view({text}, {strides})"


class _Transcribed:
    """An adapter whose calls are written down."""

    def __init__(self, subject: Subject, lines: list[str], params: list[object], **settings: object) -> None:
        self._lines, self._name = lines, f"opt{sum(' = build(' in line for line in lines) or ''}"
        self._write(f"{self._name} = build", [params], settings)
        self._adapter = subject.build(params, **settings)

    def _write(self, call: str, args: list[object], keywords: dict[str, object]) -> None:
        self._lines.append(f"{call}({', '.join([*map(_source, args), *(f'{k}={v!r}' for k, v in keywords.items())])})")
        if len(self._lines) > _MOST_CALLS:
            raise _Unwritable

    def __getattr__(self, name: str) -> Callable[..., object]:
        method = getattr(self._adapter, name)

        def call(*args: object, **keywords: object) -> object:
            if name == "load":
                self._lines.append(f"{self._name}.load(saved)")
            elif name not in ("get_state", "replicas_differ"):
                kept = {"step": "params = ", "scaled_step": "params = ", "save": "saved = "}.get(name, "")
                self._write(f"{kept}{self._name}.{name}", list(args), keywords)
            return method(*args, **keywords)

        return call


def _scripts(subject: Subject, failure: Failure) -> Iterator[tuple[str, Mismatch]]:
    for run in failure.smaller_runs:
        lines: list[str] = []
        try:
            run(subject.built_by(partial(_Transcribed, subject, lines)))
        except Mismatch as mismatch:
            (tensor, _, place, *_), value = mismatch.element, mismatch.value
            last = next(line for line in reversed(lines) if line.startswith("params = ")).split()[2].partition(".")[0]
            arrays = "params" if mismatch.quantity == "params" else f"{last}.get_state()[{mismatch.quantity!r}]"
            found = f"float({arrays}[{tensor}][{', '.join(map(str, place)) or '()'}])"
            lines.append(f"assert {value.lo!r} <= {found} <= {value.hi!r}, {found}")
            yield "\n".join([_VIEW] * any("view(" in line for line in lines) + lines), mismatch
        except (Failure, _Unwritable):
            continue


def reproducer(subject: Subject, failure: Failure) -> str:
    """Only a script that has been run, and has failed. It notes in the evidence whether one element is enough."""
    implementation = subject.implementation
    for script, mismatch in _scripts(subject, failure):
        if len(script) > _MOST_CHARACTERS or ("get_state" in script and subject.build is not implementation.build):
            continue
        with suppress(Exception):
            try:
                exec(script, {"np": np, "build": implementation.build})
            except AssertionError:
                failure.evidence.one_element = mismatch.wrong.size == 1
                gate = [repr(implementation.gate_options)] * bool(implementation.gate_options)
                target = ", ".join(
                    [repr(implementation.name), *gate, *(f"{k}={v!r}" for k, v in implementation.options.items())]
                )
                modules = "adam_conformance, ml_dtypes" if "'bfloat16'" in script else "adam_conformance"
                return f"import {modules}, numpy as np\nbuild = adam_conformance.load_adapter({target})\n{script}"
    return ""
