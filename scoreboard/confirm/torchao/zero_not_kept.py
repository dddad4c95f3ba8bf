import torch
from torchao.optim import AdamW4bit

torch.compiler.set_stance("force_eager")
p = torch.zeros(4096)
p.grad = torch.tensor([1.0, 0.0]).repeat(2048)
optimizer = AdamW4bit([p])
optimizer.step()
v = optimizer.state[p]["exp_avg_sq"].dequantize()
print(round((v[1] / v[0]).item(), 4))
