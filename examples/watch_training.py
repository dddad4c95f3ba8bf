"""Watch a small transformer learn to reverse sequences: in float32, in bfloat16, and with a planted fault."""

from typing import Any

import torch
from torch import nn

import adam_conformance


class Faulty(torch.optim.AdamW):
    """From step 50 on, the last matrix decays twice."""

    steps = 0

    def step(self, closure: Any = None) -> Any:
        super().step(closure)
        self.steps += 1
        if self.steps >= 50:
            group = self.param_groups[0]
            group["params"][-1].data.mul_(1 - group["lr"] * group["weight_decay"])


def train(kind: type[torch.optim.AdamW], dtype: torch.dtype) -> None:
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    model = nn.Sequential(nn.Embedding(20, 32), layer, nn.Linear(32, 20)).to(dtype)
    matrices, vectors = ([p for p in model.parameters() if p.ndim == rank] for rank in (2, 1))
    optimizer = kind([{"params": matrices, "weight_decay": 0.1}, {"params": vectors, "weight_decay": 0.0}])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 200)

    watcher = adam_conformance.watch(optimizer, names=model.named_parameters())
    for _ in range(100):
        tokens = torch.randint(20, (16, 8))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(tokens).transpose(1, 2), tokens.flip(1)).backward()
        optimizer.step()
        schedule.step()
    print(f"\n{kind.__name__} in {dtype}\n{watcher.report()}")


if __name__ == "__main__":
    train(torch.optim.AdamW, torch.float32)
    train(torch.optim.AdamW, torch.bfloat16)
    train(Faulty, torch.float32)
