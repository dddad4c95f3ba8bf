import importlib.util
import sys

import torch

# Only so that torchvision is not needed: register the packages without running them.
for package in ("timm", "timm.optim"):
    sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
AdamWLegacy = importlib.import_module("timm.optim.adamw").AdamWLegacy

p = torch.ones(1, dtype=torch.float16)
p.grad = torch.zeros_like(p)
AdamWLegacy([p], weight_decay=0).step()
print(p.item())
