import torch
import transformers

p = torch.ones(1, dtype=torch.float16)
p.grad = torch.zeros_like(p)
transformers.AdamW([p], eps=1e-8, no_deprecation_warning=True).step()
print(p.item())
