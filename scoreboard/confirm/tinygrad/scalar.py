import numpy as np
from tinygrad import Context, Tensor, nn

p = Tensor(np.array(1, np.float32)).contiguous().realize()
p.grad = Tensor(np.array(1, np.float32))
try:
    with Context(TRAINING=1):
        nn.optim.AdamW([p]).step()
    print("stepped")
except ValueError as error:
    print(f"ValueError: {error}")
