import optimi
import torch

p = torch.ones(1)
p.grad = torch.zeros(1)
optimi.AdamW([p], lr=0.5, weight_decay=2.0).step()
print(p.item())
