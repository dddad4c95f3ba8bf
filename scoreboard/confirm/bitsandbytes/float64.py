import torch
from bitsandbytes.optim import AdamW

p = torch.zeros(1, dtype=torch.float64)
p.grad = torch.ones_like(p)
AdamW([p], lr=0.1, eps=1.0, weight_decay=0).step()
print(round(p.item(), 12))
