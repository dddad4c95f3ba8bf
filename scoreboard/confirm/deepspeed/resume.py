import copy

import torch
from deepspeed.ops.adam import DeepSpeedCPUAdam

a, b = torch.zeros(1), torch.zeros(1)
a.grad, b.grad = torch.ones(1), torch.ones(1)
unbroken, resumed = DeepSpeedCPUAdam([a], lr=1.0), DeepSpeedCPUAdam([b], lr=1.0)
for _ in range(100):
    unbroken.step()
resumed.load_state_dict(copy.deepcopy(unbroken.state_dict()))
a.zero_()
unbroken.step()
resumed.step()
print(f"{(b - a).item():.2g}")
