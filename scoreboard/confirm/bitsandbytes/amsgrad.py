import torch
from bitsandbytes.optim import AdamW

p = torch.zeros(1)
optimizer = AdamW([p], lr=1.0, betas=(0.9, 0.5), weight_decay=0, amsgrad=True)
for p.grad in (torch.ones(1), torch.zeros(1)):
    optimizer.step()
print(round(p.item(), 2))
