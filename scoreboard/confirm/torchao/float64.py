import torch
from torchao.optim import _AdamW

torch.compiler.set_stance("force_eager")
p = torch.zeros(1, dtype=torch.float64)
p.grad = torch.ones_like(p)
_AdamW([p], lr=1.0, eps=1.0).step()
print(round(p.item(), 9))
