import torch

p = torch.ones(1, dtype=torch.float16)
p.grad = torch.zeros_like(p)
torch.optim.AdamW([p], weight_decay=0).step()
print(p.item())
