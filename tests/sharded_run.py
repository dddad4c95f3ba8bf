"""One of two processes that train under ZeRO and under FSDP2: `sharded_run.py RANK FOLDER`."""

import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer

from training_run import Run

rank, folder = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)

zero = Run(lambda params: ZeroRedundancyOptimizer(params, torch.optim.AdamW, lr=0.01)).train(14)
zero.assert_sound(1)

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 41), torch.nn.Tanh(), torch.nn.Linear(41, 1))  # uneven and empty shards
sharded = Run(model=fully_shard(model, mesh=init_device_mesh("cpu", (2,))), journal=f"{folder}/journal").train(14)
sharded.assert_sound(2)
sharded.optimizer.state.clear()
assert sharded.train(1).fault().kind == "state-lost"
dist.destroy_process_group()
