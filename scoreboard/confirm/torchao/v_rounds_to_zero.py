import torch
from torchao.optim import AdamW8bit, AdamWFp8

torch.compiler.set_stance("force_eager")
moves = []
for kind, small in ((AdamW8bit, 3e-4), (AdamWFp8, 1e-3)):
    p = torch.zeros(4096)
    optimizer = kind([p], lr=1.0, weight_decay=0)
    p.grad = torch.tensor([1.0, small]).repeat(2048)
    optimizer.step()
    p.zero_()
    p.grad.zero_()
    optimizer.step()
    moves.append(float(f"{-p[1]:.2g}"))
print(moves)
