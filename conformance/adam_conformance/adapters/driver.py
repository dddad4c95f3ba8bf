"""Every call into an adapter goes through here, so that crashes and malformed answers become results."""

import ctypes
import dis
import importlib
import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np

from adam_conformance.adapter import Ability, State
from adam_conformance.adapters.implementation import Build
from adam_conformance.adapters.trouble import Trouble, trouble_in
from adam_conformance.judge import BrokenAdapter, Crash, Failure
from adam_conformance.supervision.trail import heartbeat
from adam_oracle.numbers import Array

_NOT_THEIRS = {Path(__file__).parents[1], Path(importlib.__file__).parent, Path(ctypes.__file__).parent}
_LONGEST_MESSAGE = 1000
_REFUSING = re.compile(
    r"(?i)support|implemented|same (d|scalar )?type|expected (d|scalar )type"
)  # in native code's words


def is_theirs(file: str) -> bool:
    return not file.startswith("<") and _NOT_THEIRS.isdisjoint(Path(file).parents)


def describe_exception(error: BaseException, ours_too: bool = False) -> str:
    """The exception and the line that raised it, without any frame of ours."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:_LONGEST_MESSAGE]
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if ours_too or is_theirs(frame.filename)]
    return f"{text}\n  at {frames[-1].filename}:{frames[-1].lineno}: {frames[-1].line}" if frames else text


def guarded(what: str, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    heartbeat()
    try:
        return call(*args, **kwargs)
    except (Failure, Trouble, KeyboardInterrupt):
        raise
    except BaseException as error:  # sys.exit(0) and pytest.skip() must not end a check green
        message = f"{what} raised {describe_exception(error)}"
        if trouble := trouble_in(error):
            raise Trouble(f"{trouble}: {message}") from None
        crash = Crash(message)
        crash.evidence.refusal = _is_refusal(error)
        raise crash from None


def _is_refusal(error: BaseException) -> bool:
    """Whether it says that something is not supported, as opposed to tripping over it."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not isinstance(error, RuntimeError | TypeError | ValueError | AssertionError):
        return False
    on_purpose = last and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return bool(on_purpose or _REFUSING.search(str(error)))


class Driver:
    def __init__(self, build: Build, keywords: Mapping[str, object], params: list[Array]) -> None:
        self.shapes, self.dtypes = [array.shape for array in params], [array.dtype for array in params]
        self.adapter = guarded("the constructor", build, params, **keywords)

    def call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        return guarded(method, methodcaller(method, *args, **kwargs), self.adapter)

    def step(self, grads: Sequence[Array | None], params: list[Array]) -> list[Array]:
        """The new parameters, which may be the adapter's own buffers: copy what you keep."""
        return self._parameters("step", self.call("step", list(grads), list(params)))

    def scaled_step(
        self, grads: Sequence[Array | None], params: list[Array], scale: float, unscale_first: bool
    ) -> list[Array]:
        scaled = [grad if grad is None else np.asarray(grad * grad.dtype.type(scale)) for grad in grads]
        return self._parameters(
            Ability.SCALED_STEP, self.call(Ability.SCALED_STEP, scaled, list(params), scale, unscale_first)
        )

    def repeat(self, grads: list[Array], params: list[Array], count: int) -> list[Array]:
        """`count` steps on the same gradients, with the results fed back."""
        if not count:
            return params
        if callable(getattr(self.adapter, "repeat_step", None)):
            return self._parameters("repeat_step", self.call("repeat_step", grads, params, count))

        def loop(params: Any) -> Any:
            for _ in range(count):
                heartbeat()
                params = list(map(np.asarray, self.adapter.step(list(grads), params)))
            return params

        return self._parameters("step", guarded("step", loop, list(params)))

    def add_group(self, keywords: Mapping[str, object], params: list[Array]) -> None:
        self.shapes += [array.shape for array in params]
        self.dtypes += [array.dtype for array in params]
        self.call(Ability.ADD_GROUP, params, **keywords)

    def state(self) -> State:
        state = self.call(Ability.GET_STATE)
        if not (isinstance(state, dict) and {"t", "m", "v"} <= state.keys()):
            raise BrokenAdapter('get_state must return a dict with the keys "t", "m" and "v"')
        t = guarded('converting get_state()["t"]', int, state["t"])
        m, v = (self._arrays(f'get_state()["{key}"]', state[key]) for key in "mv")
        return State(t=t, m=m, v=v)

    def _parameters(self, method: str, returned: Any) -> list[Array]:
        arrays = self._arrays(f"the result of {method}", returned)
        for array, dtype in zip(arrays, self.dtypes, strict=True):
            if array.dtype != dtype:
                raise BrokenAdapter(f"{method} returned dtype {array.dtype} for parameters of {dtype}")
        return arrays

    def _arrays(self, what: str, returned: Any) -> list[Array]:
        if not isinstance(returned, list | tuple):
            kind = "None" if returned is None else type(returned).__name__
            raise BrokenAdapter(f"{what} must be a list with one array for each parameter, not {kind}")
        if len(returned) != len(self.shapes):
            raise BrokenAdapter(f"{what} has {len(returned)} arrays for {len(self.shapes)} parameters")
        if [type(value) is np.ndarray and value.shape for value in returned] == self.shapes:
            return list(returned)  # the usual answer, at a fraction of the cost
        arrays = []
        for value, shape in zip(returned, self.shapes, strict=True):
            if not hasattr(value, "__array__"):
                raise BrokenAdapter(f"{what} must hold NumPy arrays, not {type(value).__name__}")
            array = value if type(value) is np.ndarray else guarded(f"converting {what}", np.asarray, value)
            if array.shape != shape:
                raise BrokenAdapter(f"{what} has shape {array.shape} for a parameter of shape {shape}")
            arrays.append(array)
        return arrays
