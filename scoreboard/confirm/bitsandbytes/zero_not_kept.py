import torch
from bitsandbytes.optim import AdamW8bit

p = torch.zeros(4096)
optimizer = AdamW8bit([p], lr=1.0, weight_decay=0)
for _ in range(100):
    p.grad = torch.tensor([1.0, 0.0]).repeat(2048)
    optimizer.step()
print(round(p[1].item(), 2))
