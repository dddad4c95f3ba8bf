import torch
from torchao.optim import AdamW4bit, AdamW8bit, AdamWFp8

torch.compiler.set_stance("force_eager")
shares = []
for kind in (AdamW8bit, AdamW4bit, AdamWFp8):
    p = torch.zeros(4096)
    p.grad = torch.full_like(p, 1e-8)
    optimizer = kind([p])
    optimizer.step()
    v = optimizer.state[p]["exp_avg_sq"].dequantize()
    shares.append(float(f"{v[0] / (0.001 * 1e-8**2):.3g}"))
print(shares)
