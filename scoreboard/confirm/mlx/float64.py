import mlx.core as mx
from mlx.optimizers import AdamW

optimizer = AdamW(1.0, eps=0.0, weight_decay=0.0, bias_correction=True)
new = optimizer.apply_gradients({"p": mx.array([1.0], mx.float64)}, {"p": mx.zeros(1, mx.float64)})
print(round(new["p"].item(), 9))
