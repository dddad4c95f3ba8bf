import numpy as np
from onnx import helper, reference

domain = "ai.onnx.preview.training"
settings = {"alpha": 0.9, "beta": 0.999, "epsilon": 1e-8, "norm_coefficient": 0.0, "norm_coefficient_post": 0.1}
node = helper.make_node("Adam", list("RTXGVH"), list("xvh"), domain=domain, **settings)
inputs = dict(zip("RTXGVH", map(np.array, (1.0, 1, [1.0], [0.0], [0.0], [0.0])), strict=True))
print(round(reference.ReferenceEvaluator(node, opsets={domain: 1}).run(None, inputs)[0].item(), 12))
