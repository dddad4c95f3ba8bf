import mlx.core as mx
from mlx.optimizers import AdamW

optimizer = AdamW(1.0, weight_decay=0.0, bias_correction=True)
new = optimizer.apply_gradients({"p": mx.array([0.0], mx.float16)}, {"p": mx.zeros(1, mx.float16)})
print(round(new["p"].item(), 4))
