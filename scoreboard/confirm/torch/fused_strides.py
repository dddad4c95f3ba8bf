import torch


def step(p, g):
    p.grad = g
    torch.optim.AdamW([p], lr=1, weight_decay=0, fused=True).step()
    return p.round().int().tolist()


g = torch.tensor([[1.0, 1.0], [-1.0, -1.0]])
print(step(torch.zeros(2, 2).T, g), step(torch.zeros(2, 2), g.T.contiguous().T))
