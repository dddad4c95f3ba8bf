"""AdamW in plain NumPy, with every optional ability. It shares no code with the oracle."""

from dataclasses import dataclass

import numpy as np

from adam_conformance.adapter import Array, State


@dataclass
class Slot:
    """One tensor's settings and state."""

    lr: float
    betas: tuple[float, float]
    eps: float
    weight_decay: float
    m: Array
    v: Array
    t: int = 0

    def copy(self) -> "Slot":
        return Slot(self.lr, self.betas, self.eps, self.weight_decay, self.m.copy(), self.v.copy(), self.t)


def _as_reals(array: Array) -> Array:
    return np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array


class NumpyAdamW:
    absent_gradients = True
    saves_settings = True
    mixed_dtypes = empty_groups = array_settings = complex_params = True

    def __init__(
        self,
        params: list[Array],
        *,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        self.slots: list[Slot] = []
        self.add_group(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def add_group(
        self, params: list[Array], *, lr: float, betas: tuple[float, float], eps: float, weight_decay: float
    ) -> None:
        if not (lr >= 0 and eps >= 0 and weight_decay >= 0 and all(0 <= beta < 1 for beta in betas)):
            raise ValueError(f"out of range: {lr=}, {betas=}, {eps=}, {weight_decay=}")
        lr, betas = float(lr), (float(betas[0]), float(betas[1]))
        for p in map(_as_reals, params):
            dtype = np.promote_types(p.dtype, np.float32)  # 16 bits are too few for v
            self.slots.append(Slot(lr, betas, eps, weight_decay, np.zeros(p.shape, dtype), np.zeros(p.shape, dtype)))

    def step(self, grads: list[Array | None], params: list[Array]) -> list[Array]:
        triples = zip(self.slots, grads, params, strict=True)
        return [p if g is None else self._step_tensor(slot, g, p) for slot, g, p in triples]

    def scaled_step(
        self, grads: list[Array | None], params: list[Array], scale: float, unscale_first: bool
    ) -> list[Array]:
        if not all(g is None or np.isfinite(g).all() for g in grads):
            return params
        return self.step([g if g is None else g / g.dtype.type(scale) for g in grads], params)

    def _step_tensor(self, slot: Slot, grad: Array, param: Array) -> Array:
        if param.dtype.kind == "c":
            return self._step_tensor(slot, _as_reals(grad), _as_reals(param)).view(param.dtype)[..., 0]
        beta1, beta2 = slot.betas
        g, theta = np.asarray(grad, slot.m.dtype), np.asarray(param, slot.m.dtype)
        slot.t += 1
        update = np.empty_like(slot.m)  # the one temporary
        slot.m *= beta1
        slot.m += np.multiply(g, 1 - beta1, update)
        slot.v *= beta2
        slot.v += np.multiply(np.multiply(g, 1 - beta2, update), g, update)
        root = (1 - beta2**slot.t) ** 0.5  # folded into α and ε, since v̂ itself would overflow sooner
        np.divide(slot.m, np.add(np.sqrt(slot.v, update), slot.eps * root, update), update)
        update *= slot.lr * root / (1 - beta1**slot.t)
        self._add_decay(slot, update, theta)
        return np.asarray(np.subtract(theta, update, update), param.dtype)

    def _add_decay(self, slot: Slot, update: Array, theta: Array) -> None:
        """Added to the update first, so that decay far below θ's last digit still counts on average."""
        if slot.weight_decay:
            update += theta * (slot.lr * slot.weight_decay)

    def set_betas(self, betas: tuple[float, float]) -> None:
        for slot in self.slots:
            slot.betas = betas

    def set_lr(self, lr: float) -> None:
        for slot in self.slots:
            slot.lr = lr

    def get_state(self) -> State:
        return {"t": self.slots[0].t, "m": [s.m for s in self.slots], "v": [s.v for s in self.slots]}

    def set_state(self, state: State) -> None:
        for slot, m, v in zip(self.slots, state["m"], state["v"], strict=True):
            slot.t, slot.m, slot.v = state["t"], m.astype(slot.m.dtype), v.astype(slot.v.dtype)

    def save(self) -> list[Slot]:
        return [slot.copy() for slot in self.slots]

    def load(self, saved: list[Slot]) -> None:
        self.slots = [slot.copy() for slot in saved]


class NumpyAdam(NumpyAdamW):
    """The plain-Adam twin: no decay term at all."""

    def _add_decay(self, slot: Slot, update: Array, theta: Array) -> None:
        pass
