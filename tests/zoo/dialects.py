"""Correct implementations of every dialect, written from the table of switches and not from the oracle."""

import numpy as np

from .base import FullAdam


def speaking(switches):
    switches = set(switches)

    class Dialect(FullAdam):
        saved_fields = (*FullAdam.saved_fields, "peak")

        def prepare(self, s, param):
            s.peak = np.zeros(param.shape, s.work_dtype)

        def gradient(self, s, g, p):
            g = -g if "maximize" in switches else g
            s.g = g + s.weight_decay * p if "l2" in switches else g
            return s.g

        def correction(self, s, beta):
            return 1.0 if "no-bias-correction" in switches else 1 - beta**s.t

        def m_hat(self, s, m):
            if "nesterov" not in switches:
                return super().m_hat(s, m)
            following = 1.0 if "no-bias-correction" in switches else 1 - s.beta1 ** (s.t + 1)
            return s.beta1 * (m / following) + (1 - s.beta1) * (s.g / self.correction(s, s.beta1))

        def denominator(self, s, v):
            correction = self.correction(s, s.beta2)
            if "amsgrad" in switches:
                v = s.peak = np.maximum(s.peak, v)
            v_hat = v / correction
            if "amsgrad-corrected" in switches:
                v_hat = s.peak = np.maximum(s.peak, v_hat)
            if "eps-in-root" in switches:
                return np.sqrt(v_hat + s.eps)
            return np.sqrt(v_hat) + (s.eps / correction**0.5 if "eps-hat" in switches else s.eps)

        def apply(self, s, p, update):
            rate = 0.0 if switches & {"no-decay", "l2"} else s.weight_decay
            rate *= 1.0 if "decay-without-lr" in switches else s.lr
            return (p - update) * (1 - rate) if "decay-after" in switches else p - rate * p - update

    return Dialect
