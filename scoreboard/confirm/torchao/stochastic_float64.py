import torch
from torchao.optim import _AdamW

torch.compiler.set_stance("force_eager")
torch.set_default_dtype(torch.float64)
p = torch.zeros((), dtype=torch.bfloat16)
p.grad = torch.ones_like(p)
try:
    _AdamW([p], bf16_stochastic_round=True).step()
    print("stepped")
except RuntimeError as error:
    print(f"RuntimeError: {error}")
