import torch
from torchao.optim import AdamW4bit, AdamW8bit, AdamWFp8, _AdamW

torch.compiler.set_stance("force_eager")
torch.set_default_dtype(torch.bfloat16)
results = []
for kind in (_AdamW, AdamW8bit, AdamW4bit, AdamWFp8):
    p = torch.zeros(1, dtype=torch.float32)
    p.grad = torch.ones_like(p)
    optimizer = kind([p])
    for _ in range(300):
        optimizer.step()
    results.append(int(optimizer.state[p]["step"]))
print(results)
