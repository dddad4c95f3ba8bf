"""The smallest adapter: `pytest --impl=examples/numpy_adapter.py:MyAdam`."""

import numpy as np
from numpy.typing import NDArray

Arrays = list[NDArray[np.floating]]


class MyAdam:
    def __init__(
        self, params: Arrays, *, lr: float, betas: tuple[float, float], eps: float, weight_decay: float
    ) -> None:
        self.lr, self.betas, self.eps, self.weight_decay = lr, betas, eps, weight_decay
        self.m = [np.zeros_like(p) for p in params]
        self.v = [np.zeros_like(p) for p in params]
        self.t = 0

    def step(self, grads: Arrays, params: Arrays) -> Arrays:
        beta1, beta2 = self.betas
        self.t += 1
        for p, g, m, v in zip(params, grads, self.m, self.v, strict=True):
            m += (1 - beta1) * (g - m)
            v += (1 - beta2) * (g * g - v)
            m_hat, v_hat = m / (1 - beta1**self.t), v / (1 - beta2**self.t)
            p -= self.lr * (m_hat / (np.sqrt(v_hat) + self.eps) + self.weight_decay * p)
        return params
