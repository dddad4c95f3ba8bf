from sklearn.neural_network._stochastic_optimizers import AdamOptimizer


class Sklearn:
    """The optimizer behind `MLPClassifier` and `MLPRegressor`."""

    def __init__(self, params, *, lr, betas, eps):
        self.optimizer = AdamOptimizer(params, lr, *betas, eps)

    def step(self, grads, params):
        self.optimizer.update_params(params, grads)
        return params

    def set_lr(self, lr):
        self.optimizer.learning_rate_init = lr

    def get_state(self):
        return {"t": self.optimizer.t, "m": self.optimizer.ms, "v": self.optimizer.vs}

    def set_state(self, state):
        self.optimizer.t, self.optimizer.ms, self.optimizer.vs = state["t"], state["m"], state["v"]
