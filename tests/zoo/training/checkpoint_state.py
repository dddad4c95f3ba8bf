"""Checkpoint classes that lose or spoil the moments and the counters."""

import copy

import numpy as np
import torch

from .base import MOMENTS, Checkpoint, counter, params_of
from .registry import fails


class CountsApart(Checkpoint):
    """The moments in one table, and the counts in another."""

    def counts(self, steps):
        return steps

    def pack(self, optimizer):
        sd = optimizer.state_dict()
        return {
            "moments": {i: {k: s[k] for k in MOMENTS} for i, s in sd["state"].items()},
            "counts": self.counts({i: int(s["step"]) for i, s in sd["state"].items()}),
            "groups": sd["param_groups"],
        }

    def unpack(self, optimizer, saved):
        state = {i: {"step": counter(t), **saved["moments"][i]} for i, t in saved["counts"].items()}
        optimizer.load_state_dict({"state": state, "param_groups": saved["groups"]})


@fails("float32/resume/tensors-without-gradients", "after a load of step", twin=CountsApart)
class GlobalStep(CountsApart):
    """Every tensor is saved with the largest counter, so one that had missed gradients jumps ahead."""

    def counts(self, steps):
        return dict.fromkeys(steps, max(steps.values(), default=0))


class PerParameterCounts(Checkpoint):
    def pack(self, optimizer):
        sd = optimizer.state_dict()
        sd["state"] = {i: {**s, "step": int(s["step"])} for i, s in sd["state"].items()}
        return sd

    def count_of(self, t, made):
        return counter(t)

    def unpack(self, optimizer, saved):
        made = {}
        for s in saved["state"].values():
            s["step"] = self.count_of(s["step"], made)
        optimizer.load_state_dict(saved)


@fails("float32/resume/same-settings", "share one t", twin=PerParameterCounts)
class InternedCounts(PerParameterCounts):
    """Tensors with equal counts share one counter object after a load."""

    def count_of(self, t, made):
        return made.setdefault(t, counter(t))


class MovesState(Checkpoint):
    def move(self, key, value, p):
        return value if key == "step" else value.to(p)

    def unpack(self, optimizer, saved):
        optimizer.load_state_dict(saved)
        for p, state in optimizer.state.items():
            for key in state:
                state[key] = self.move(key, state[key], p)


@fails("bfloat16/resume/same-settings", "after a load of step", twin=MovesState, with_covering=True)
class CastsCounter(MovesState):
    """The load casts the counter to the parameter's dtype, so in bfloat16 it is rounded and stops at 256."""

    def move(self, key, value, p):
        return value.to(p)


class FullSchema(Checkpoint):
    """Every parameter has an entry, whether it has had a gradient or not."""

    def pack(self, optimizer):
        sd = copy.deepcopy(optimizer.state_dict())
        for i, p in enumerate(params_of(optimizer)):
            if not sd["state"].get(i):
                sd["state"][i] = {"step": counter(0), **{k: torch.zeros_like(p) for k in MOMENTS}}
        return sd


@fails("float32/resume/tensors-without-gradients", "t is 1 after a save", twin=FullSchema)
class PrimesLateTensors(Checkpoint):
    """A save in mid-run takes a zero-gradient step for tensors without state, which counts."""

    def pack(self, optimizer):
        params = params_of(optimizer)
        if any(optimizer.state.get(p) for p in params):
            grads, rates = [p.grad for p in params], [g["lr"] for g in optimizer.param_groups]
            for p in params:
                p.grad = None if optimizer.state.get(p) else torch.zeros_like(p)
            for group in optimizer.param_groups:
                group["lr"] = 0.0
            optimizer.step()
            for group, lr in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = lr
            for p, grad in zip(params, grads, strict=True):
                p.grad = grad
        return optimizer.state_dict()


class ShortKeys(Checkpoint):
    def take(self, state, key):
        return state[key]

    def pack(self, optimizer):
        sd = optimizer.state_dict()
        rows = {
            i: (self.take(s, "step"), self.take(s, "exp_avg"), self.take(s, "exp_avg_sq"))
            for i, s in sd["state"].items()
            if s
        }
        return {"rows": rows, "groups": sd["param_groups"]}

    def unpack(self, optimizer, saved):
        state = {i: dict(zip(("step", *MOMENTS), row, strict=True)) for i, row in saved["rows"].items()}
        optimizer.load_state_dict({"state": state, "param_groups": saved["groups"]})


@fails("float32/resume/same-settings", "after a save", twin=ShortKeys)
class PopsLiveState(ShortKeys):
    """The save pops entries from the live optimizer's state, so the run that goes on starts its moments again."""

    def take(self, state, key):
        return state.pop(key)


class Chunked(Checkpoint):
    CHUNK = 32768

    def pieces(self, n):
        return -(-n // self.CHUNK)

    def pack(self, optimizer):
        sd = copy.deepcopy(optimizer.state_dict())
        for s in sd["state"].values():
            for k in MOMENTS:
                flat = s[k].reshape(-1)
                s[k] = [flat[j * self.CHUNK : (j + 1) * self.CHUNK].clone() for j in range(self.pieces(flat.numel()))]
        return sd

    def unpack(self, optimizer, saved):
        params = params_of(optimizer)
        for i, s in saved["state"].items():
            for k in MOMENTS:
                flat = params[i].new_zeros(params[i].numel())
                for j, piece in enumerate(s[k]):
                    flat[j * self.CHUNK : j * self.CHUNK + piece.numel()] = piece
                s[k] = flat.view(params[i].shape)
        optimizer.load_state_dict(saved)


@fails("float32/resume/same-settings", "32,769 elements", twin=Chunked, with_covering=True)
class DropsLastChunk(Chunked):
    """Moments of more than 32768 elements lose their last, partial chunk."""

    def pieces(self, n):
        return max(1, n // self.CHUNK)


class Npz:
    """numpy has no bfloat16, so that goes in another format."""

    CARRIER = torch.float32

    def save(self, model, optimizer, folder):
        sd = optimizer.state_dict()
        arrays = {
            f"{i}/{k}": (v.to(self.CARRIER) if v.dtype == torch.bfloat16 else v).numpy()
            for i, s in sd["state"].items()
            for k, v in s.items()
        }
        np.savez(folder / "state.npz", **arrays)
        torch.save(sd["param_groups"], folder / "groups.pt")

    def load(self, model, optimizer, folder):
        state = {}
        with np.load(folder / "state.npz") as arrays:
            for name in arrays.files:
                i, k = name.split("/")
                state.setdefault(int(i), {})[k] = torch.tensor(arrays[name])
        optimizer.load_state_dict({"state": state, "param_groups": torch.load(folder / "groups.pt")})


@fails("bfloat16/resume/same-settings", "v was not restored", twin=Npz, with_covering=True)
class BfloatAsHalf(Npz):
    """bfloat16 moments are written as float16, so small ones vanish and large ones overflow."""

    CARRIER = torch.float16


class RowMajor(Checkpoint):
    def flatten(self, x):
        return x.reshape(-1).clone()

    def pack(self, optimizer):
        sd = optimizer.state_dict()
        sd["state"] = {i: {**s, **{k: self.flatten(s[k]) for k in MOMENTS}} for i, s in sd["state"].items()}
        return sd

    def unpack(self, optimizer, saved):
        params = params_of(optimizer)
        for i, s in saved["state"].items():
            for k in MOMENTS:
                s[k] = torch.empty_like(params[i]).copy_(s[k].view(params[i].shape))
        optimizer.load_state_dict(saved)


@fails("float32/layouts/parameter", "transposed", twin=RowMajor, with_covering=True)
class StorageOrder(RowMajor):
    """Moments are written in storage order and read as row-major, which scrambles those of a transposed parameter."""

    def flatten(self, x):
        return x.as_strided((x.numel(),), (1,)).clone()
