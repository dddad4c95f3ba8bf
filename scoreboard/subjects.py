"""What `--impl` needs for the libraries that are not an optimizer class or an optax factory."""

import importlib
import importlib.util
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = list[NDArray[Any]]


def __getattr__(name: str) -> Any:
    """Built on demand, so that each run imports one library only."""
    if name == "InjectedAdamW":
        import optax

        return optax.inject_hyperparams(optax.adamw)
    if name == "TimmAdamW":
        # Importing timm needs torchvision, which its optimizers do not: register the packages without running them.
        for package in ("timm", "timm.optim"):
            spec = importlib.util.find_spec(package)
            assert spec is not None
            sys.modules[package] = importlib.util.module_from_spec(spec)
        return importlib.import_module("timm.optim.adamw").AdamWLegacy
    raise AttributeError(name)


class Tinygrad:
    """It keeps β^t in place of t, so its state can be set but not read."""

    dtypes = ("float32",)
    copies_arrays = compiles_per_shape = pairs_arguments = True

    def __init__(
        self, params: Arrays, *, lr: float, betas: tuple[float, float], eps: float, weight_decay: float
    ) -> None:
        from tinygrad import Tensor, nn

        self.tensor = Tensor
        self.params = [Tensor(array.copy()).contiguous().realize() for array in params]
        self.optimizer = nn.optim.AdamW(self.params, lr, *betas, eps, weight_decay)

    def _assign(self, targets: list[Any], arrays: Arrays) -> None:
        for target, array in zip(targets, arrays, strict=True):
            target.assign(self.tensor(array.copy())).realize()

    def step(self, grads: Arrays, params: Arrays) -> Arrays:
        from tinygrad import Context

        self._assign(self.params, params)
        for param, grad in zip(self.params, grads, strict=True):
            param.grad = self.tensor(grad.copy())
        with Context(TRAINING=1):
            self.optimizer.step()
        return [param.numpy().copy() for param in self.params]

    def set_lr(self, lr: float) -> None:
        self._assign([self.optimizer.lr], [np.array([lr], np.float32)])

    def set_state(self, state: dict[str, Any]) -> None:
        optimizer = self.optimizer
        powers = [np.array([beta ** state["t"]], np.float32) for beta in (optimizer.b1, optimizer.b2)]
        self._assign([optimizer.b1_t, optimizer.b2_t, *optimizer.m, *optimizer.v], [*powers, *state["m"], *state["v"]])


class Onnx:
    """The reference evaluator's Adam operator, which takes its state as inputs."""

    pairs_arguments = True

    def __init__(
        self, params: Arrays, *, lr: float, betas: tuple[float, float], eps: float, weight_decay: float
    ) -> None:
        from onnx import helper
        from onnx.reference import ReferenceEvaluator

        attributes = {"alpha": betas[0], "beta": betas[1], "epsilon": eps, "norm_coefficient_post": weight_decay}
        domain = "ai.onnx.preview.training"
        node = helper.make_node("Adam", list("RTXGVH"), list("xvh"), domain=domain, norm_coefficient=0.0, **attributes)
        self.evaluator = ReferenceEvaluator(node, opsets={domain: 1})
        self.lr = lr
        self.state: dict[str, Any] = {
            "t": 0,
            "m": list(map(np.zeros_like, params)),
            "v": list(map(np.zeros_like, params)),
        }

    def step(self, grads: Arrays, params: Arrays) -> Arrays:
        t, outputs = self.state["t"] + 1, []
        for x, g, m, v in zip(params, grads, self.state["m"], self.state["v"], strict=True):
            inputs = (np.array(self.lr, x.dtype), np.array(t), x, g, m, v)
            results = self.evaluator.run(None, dict(zip("RTXGVH", inputs, strict=True)))
            outputs.append([np.asarray(result, x.dtype) for result in results])
        new_params, m, v = map(list, zip(*outputs, strict=True))
        self.state = {"t": t, "m": m, "v": v}
        return new_params

    def set_lr(self, lr: float) -> None:
        self.lr = lr

    def get_state(self) -> dict[str, Any]:
        return self.state

    def set_state(self, state: dict[str, Any]) -> None:
        self.state = state
