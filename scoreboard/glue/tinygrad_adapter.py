import numpy as np
from tinygrad import Context, Tensor, nn


class Tinygrad:
    """It keeps β^t in place of t, so its state can be set but not read."""

    dtypes = ("float32",)
    copies_arrays = compiles_per_shape = pairs_arguments = True

    def __init__(self, params, *, lr, betas, eps, weight_decay):
        self.params = [Tensor(array.copy()).contiguous().realize() for array in params]
        self.optimizer = nn.optim.AdamW(self.params, lr, *betas, eps, weight_decay)

    def _assign(self, targets, arrays):
        for target, array in zip(targets, arrays, strict=True):
            target.assign(Tensor(array.copy())).realize()

    def step(self, grads, params):
        self._assign(self.params, params)
        for param, grad in zip(self.params, grads, strict=True):
            param.grad = Tensor(grad.copy())
        with Context(TRAINING=1):
            self.optimizer.step()
        return [param.numpy().copy() for param in self.params]

    def set_lr(self, lr):
        self._assign([self.optimizer.lr], [np.array([lr], np.float32)])

    def set_state(self, state):
        optimizer = self.optimizer
        powers = [np.array([beta ** state["t"]], np.float32) for beta in (optimizer.b1, optimizer.b2)]
        self._assign([optimizer.b1_t, optimizer.b2_t, *optimizer.m, *optimizer.v], [*powers, *state["m"], *state["v"]])
