"""Optimizers and checkpoint classes for DTensor parameters."""

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, distribute_tensor

from .base import MOMENTS, Base, counter, hyper, params_of, update
from .registry import fails


def local(x):
    return x.to_local() if isinstance(x, DTensor) else x


def rank():
    return dist.get_rank() if dist.is_initialized() else 0


def world():
    return dist.get_world_size() if dist.is_initialized() else 1


def barrier():
    if dist.is_initialized():
        dist.barrier()


def replicated(p):
    return isinstance(p, DTensor) and all(x.is_replicate() for x in p.placements)


class OnShards(Base):
    def first_count(self):
        return counter(0)  # a sharded checkpoint loads into tensors

    def apply(self, group, p, g):
        s = self.state[p]
        update(*map(local, (p, g, s["exp_avg"], s["exp_avg_sq"])), int(s["step"]), *hyper(group))


@fails("float32/resume/same-settings", "checkpoint is loaded", twin=OnShards, ranks=2)
class PlainMoments(OnShards):
    """Moments are plain local tensors, which a sharded checkpoint takes for replicated."""

    def zeros(self, p):
        return torch.zeros_like(local(p))


class SkipsEmptyKernel(OnShards):
    def leave(self):
        return False

    def run(self):
        for group in self.param_groups:
            params = [p for p in group["params"] if p.grad is not None]
            for p in params:
                self.slots(p)["step"] += 1
            if params and not any(local(p).numel() for p in params):
                if self.leave():
                    return
                continue
            for p in params:
                self.apply(group, p, p.grad)


@fails("float32/sharding/empty-shards", "empty", twin=SkipsEmptyKernel, ranks=2)
class LeavesAtEmptyGroup(SkipsEmptyKernel):
    """A rank on which a group is empty returns, and skips the groups after it."""

    def leave(self):
        return True


class OwnerUpdates(OnShards):
    """Rank 0 updates a replicated tensor and sends out the result."""

    def shared(self, p, s):
        return p, s["exp_avg"], s["exp_avg_sq"]

    def one(self, group, p, g):
        if not replicated(p):
            super().one(group, p, g)
            return
        s = self.slots(p)
        if rank() == 0:
            super().one(group, p, g)
        else:
            s["step"] += 1
        for x in self.shared(p, s):
            buffer = local(x).contiguous()
            dist.broadcast(buffer, 0)
            local(x).copy_(buffer)


@fails("float32/sharding/replicated", "replicated", twin=OwnerUpdates, ranks=2)
class SendsWeightsOnly(OwnerUpdates):
    """Only rank 0 has a replicated tensor's moments, so a sharded checkpoint may keep another rank's zeros."""

    def shared(self, p, s):
        return (p,)


@fails("float32/sharding/replicated", "replicated", twin=torch.optim.AdamW, ranks=2)
class SumsReplicas(OnShards):
    """The gradient of a replicated tensor is summed over the ranks once more."""

    def one(self, group, p, g):
        if replicated(p):
            g = local(g).clone(memory_format=torch.contiguous_format)
            dist.all_reduce(g)
        super().one(group, p, g)


class Gathered:
    """Whole tensors in one file, cut up again by the load."""

    def cut(self, whole, p):
        if not isinstance(p, DTensor):
            return whole
        return distribute_tensor(whole, p.device_mesh, p.placements, src_data_rank=None)

    def whole(self, optimizer):
        sd = optimizer.state_dict()
        sd["state"] = {
            i: {k: v.full_tensor() if isinstance(v, DTensor) else v for k, v in s.items()}
            for i, s in sd["state"].items()
        }
        return sd

    def save(self, model, optimizer, folder):
        sd = self.whole(optimizer)
        if rank() == 0:
            torch.save(sd, folder / "whole.pt")
        barrier()

    def load(self, model, optimizer, folder):
        sd, params = torch.load(folder / "whole.pt"), params_of(optimizer)
        for i, s in sd["state"].items():
            for k in MOMENTS:
                s[k] = self.cut(s[k], params[i])
        optimizer.load_state_dict(sd)


@fails("float32/sharding/uneven", "uneven", twin=Gathered, ranks=2)
class OffsetFromOwnLength(Gathered):
    """The load finds a shard's offset from its own length, which is wrong for a shorter last shard."""

    def cut(self, whole, p):
        out = super().cut(whole, p)
        if isinstance(p, DTensor) and p.placements[0].is_shard():
            dim = p.placements[0].dim
            n = local(p).shape[dim]
            local(out).copy_(whole.narrow(dim, rank() * n, n))
        return out


class FilePerRank(Gathered):
    def save(self, model, optimizer, folder):
        sd, params = optimizer.state_dict(), params_of(optimizer)
        sd["dims"] = {
            i: params[i].placements[0].dim if isinstance(params[i], DTensor) and not replicated(params[i]) else None
            for i in sd["state"]
        }
        sd["state"] = {i: {k: local(v).clone() for k, v in s.items()} for i, s in sd["state"].items()}
        sd["world"] = world()
        torch.save(sd, folder / f"rank{rank()}.pt")
        barrier()

    def count(self, first):
        return first["world"]

    def load(self, model, optimizer, folder):
        first, params = torch.load(folder / "rank0.pt"), params_of(optimizer)
        parts = [torch.load(folder / f"rank{r}.pt") for r in range(self.count(first))]
        for i, s in first["state"].items():
            dim = first["dims"][i]
            for k in MOMENTS:
                whole = s[k]
                if dim is not None:
                    found = torch.cat([part["state"][i][k] for part in parts], dim)
                    whole = found.new_zeros(params[i].shape)
                    whole.narrow(dim, 0, found.shape[dim]).copy_(found)
                s[k] = self.cut(whole, params[i])
        optimizer.load_state_dict({"state": first["state"], "param_groups": first["param_groups"]})


@fails("float32/sharding/other-number-of-ranks", "number of ranks", twin=FilePerRank, ranks=3)
class ReadsTooFewRanks(FilePerRank):
    """A resume on fewer ranks reads only that many files and leaves the other moments zero."""

    def count(self, first):
        return min(first["world"], world())
