"""A correct AdamW, cut into hooks so that a fault is a subclass of a few lines."""

import copy

import numpy as np

SETTINGS = ("lr", "beta1", "beta2", "eps", "weight_decay")


def at_least_float32(dtype):
    return np.dtype(np.float32) if dtype.itemsize < 4 else dtype


def through(dtype, x):
    """`x` after a round trip through a narrower type."""
    if isinstance(x, np.ndarray | np.generic):
        return x.astype(dtype).astype(x.dtype)
    return float(dtype(x))


class Slot:
    """One tensor's settings and state: the `s` that every hook receives."""

    def __init__(self, index, param, *, lr, betas, eps, weight_decay):
        self.index = index
        self.dtype = param.dtype
        self.work_dtype = at_least_float32(param.dtype)
        # Python floats never promote an array; NumPy's scalars would.
        self.lr, self.eps, self.weight_decay = float(lr), float(eps), float(weight_decay)
        self.beta1, self.beta2 = map(float, betas)
        self.t = 0
        self.m = np.zeros(param.shape, param.dtype)
        self.v = np.zeros(param.shape, param.dtype)


class Adam:
    """The smallest adapter. No hook may change an array that it is given."""

    def __init__(self, params, *, lr, betas, eps, weight_decay):
        self.slots = []
        self.add_slots(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def set_lr(self, lr):
        for s in self.slots:
            s.lr = float(lr)

    def step(self, grads, params):
        return [self.step_tensor(s, g, p) for s, g, p in zip(self.slots, grads, params, strict=True)]

    def add_slots(self, params, **settings):
        for param in params:
            self.slots.append(Slot(len(self.slots), param, **settings))
            self.prepare(self.slots[-1], param)

    def prepare(self, s, param):
        """Adjust a new slot."""

    def step_tensor(self, s, grad, param):
        work = s.work_dtype
        p = np.asarray(param, work)
        g = self.gradient(s, np.asarray(grad, work), p)
        s.t = self.next_count(s)
        m = self.first_moment(s, np.asarray(s.m, work), g)
        v = self.second_moment(s, np.asarray(s.v, work), g)
        self.store(s, m, v)
        return np.asarray(self.apply(s, p, self.update(s, m, v)), s.dtype)

    def gradient(self, s, g, p):
        return g

    def next_count(self, s):
        return s.t + 1

    def first_moment(self, s, m, g):
        return s.beta1 * m + (1 - s.beta1) * g

    def second_moment(self, s, v, g):
        return s.beta2 * v + (1 - s.beta2) * (g * g)

    def store(self, s, m, v):
        s.m, s.v = np.asarray(m, s.dtype), np.asarray(v, s.dtype)

    def correction(self, s, beta):
        return 1 - beta**s.t

    def m_hat(self, s, m):
        return m / self.correction(s, s.beta1)

    def v_hat(self, s, v):
        return v / self.correction(s, s.beta2)

    def denominator(self, s, v):
        return np.sqrt(self.v_hat(s, v)) + s.eps

    def update(self, s, m, v):
        return s.lr * (self.m_hat(s, m) / self.denominator(s, v))

    def decay(self, s, p):
        return (s.lr * s.weight_decay) * p

    def apply(self, s, p, update):
        return p - self.decay(s, p) - update


class FullAdam(Adam):
    """Adam with every optional ability."""

    absent_gradients = True
    saves_settings = True
    saved_fields = ("t", "m", "v", *SETTINGS)

    def add_group(self, params, *, lr, betas, eps, weight_decay):
        self.add_slots(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def step_tensor(self, s, grad, param):
        return param if grad is None else super().step_tensor(s, grad, param)

    def get_state(self):
        return {
            "t": max((s.t for s in self.slots), default=0),
            "m": [s.m.copy() for s in self.slots],
            "v": [s.v.copy() for s in self.slots],
        }

    def set_state(self, state):
        for s, m, v in zip(self.slots, state["m"], state["v"], strict=True):
            s.t, s.m, s.v = int(state["t"]), np.array(m, s.dtype), np.array(v, s.dtype)

    def save(self):
        return [self.save_slot(s) for s in self.slots]

    def load(self, saved):
        for s, record in zip(self.slots, saved, strict=True):
            self.load_slot(s, record)

    def save_slot(self, s):
        return {name: copy.copy(getattr(s, name)) for name in self.saved_fields}

    def load_slot(self, s, record):
        vars(s).update(copy.deepcopy(record))
