import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator


class Onnx:
    """The reference evaluator's Adam operator, which takes its state as inputs."""

    pairs_arguments = True

    def __init__(self, params, *, lr, betas, eps, weight_decay):
        attributes = {"alpha": betas[0], "beta": betas[1], "epsilon": eps, "norm_coefficient_post": weight_decay}
        domain = "ai.onnx.preview.training"
        node = helper.make_node("Adam", list("RTXGVH"), list("xvh"), domain=domain, norm_coefficient=0.0, **attributes)
        self.evaluator = ReferenceEvaluator(node, opsets={domain: 1})
        self.lr = lr
        self.state = {
            "t": 0,
            "m": list(map(np.zeros_like, params)),
            "v": list(map(np.zeros_like, params)),
        }

    def step(self, grads, params):
        t, outputs = self.state["t"] + 1, []
        for x, g, m, v in zip(params, grads, self.state["m"], self.state["v"], strict=True):
            inputs = (np.array(self.lr, x.dtype), np.array(t), x, g, m, v)
            results = self.evaluator.run(None, dict(zip("RTXGVH", inputs, strict=True)))
            outputs.append([np.asarray(result, x.dtype) for result in results])
        new_params, m, v = map(list, zip(*outputs, strict=True))
        self.state = {"t": t, "m": m, "v": v}
        return new_params

    def set_lr(self, lr):
        self.lr = lr

    def get_state(self):
        return self.state

    def set_state(self, state):
        self.state = state
