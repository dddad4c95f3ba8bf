"""Checkpoint classes that lose or spoil the groups' settings."""

import copy
import json

import torch

from .base import Checkpoint
from .registry import advised, fails


class GroupByGroup(Checkpoint):
    def unpack(self, optimizer, saved):
        optimizer.load_state_dict(saved)
        for group, lr in zip(optimizer.param_groups, self.rates(saved), strict=True):
            group["lr"] = copy.deepcopy(lr)

    def rates(self, saved):
        return [g["lr"] for g in saved["param_groups"]]


@fails("float32/resume/same-settings", "α was not restored", twin=GroupByGroup, with_covering=True)
class OneRate(GroupByGroup):
    """The load gives every group the first group's rate."""

    def rates(self, saved):
        return [saved["param_groups"][0]["lr"]] * len(saved["param_groups"])


class MergeSettings(Checkpoint):
    def choose(self, key, saved, current):
        return saved.get(key, current.get(key))

    def unpack(self, optimizer, saved):
        saved["param_groups"] = [
            {k: self.choose(k, old, now) for k in {**now, **old}}
            for old, now in zip(saved["param_groups"], optimizer.param_groups, strict=True)
        ]
        optimizer.load_state_dict(saved)


@fails("float32/resume/other-settings", "λ was not restored", twin=MergeSettings, with_covering=True)
class ZeroMeansUnset(MergeSettings):
    """A saved rate, decay or eps of 0 is taken for missing, and the new optimizer's value stays."""

    def choose(self, key, saved, current):
        if key in ("lr", "weight_decay", "eps"):
            return saved.get(key) or current[key]
        return super().choose(key, saved, current)


class JsonSettings:
    def number(self, x):
        return float(x)

    def save(self, model, optimizer, folder):
        sd = optimizer.state_dict()
        torch.save(sd, folder / "optimizer.pt")
        readable = [
            {
                **{k: self.number(g[k]) for k in ("lr", "eps", "weight_decay")},
                "betas": [self.number(b) for b in g["betas"]],
            }
            for g in sd["param_groups"]
        ]
        (folder / "hparams.json").write_text(json.dumps(readable))

    def load(self, model, optimizer, folder):
        sd = torch.load(folder / "optimizer.pt")
        for group, read in zip(sd["param_groups"], json.loads((folder / "hparams.json").read_text()), strict=True):
            group.update(read, betas=tuple(read["betas"]))
        optimizer.load_state_dict(sd)


@fails("float32/resume/same-settings", "ε was not restored", twin=JsonSettings)
class SixDecimals(JsonSettings):
    """The settings go through JSON rounded to six decimals, so eps of 1e-8 becomes 0."""

    def number(self, x):
        return round(float(x), 6)


@fails("float32/resume/same-settings", "α is changed", twin=Checkpoint)
class RatePinned(Checkpoint):
    """A one-shot hook forces the saved rate on the first step after a load, over any change made since."""

    def unpack(self, optimizer, saved):
        optimizer.load_state_dict(saved)
        rates = vars(optimizer).setdefault("pinned_rates", [])
        rates[:] = [float(g["lr"]) for g in saved["param_groups"]]

        def restore(opt, args, kwargs):
            for group, lr in zip(opt.param_groups, rates, strict=False):
                group["lr"] = lr
            rates.clear()

        optimizer.register_step_pre_hook(restore)


class CachedPlan(Checkpoint):
    """Works out the layout of the groups once for each optimizer."""

    def pack(self, optimizer):
        sd = optimizer.state_dict()
        plan = optimizer.__dict__.setdefault("_save_plan", {})
        layout = tuple(tuple(g["params"]) for g in sd["param_groups"])
        cached = plan.setdefault(layout, copy.deepcopy(sd["param_groups"]))
        return {
            "state": sd["state"],
            "param_groups": [self.refresh(c, g) for c, g in zip(cached, sd["param_groups"], strict=True)],
        }

    def refresh(self, cached, live):
        return {**cached, **live}


@advised("float32/changed-betas/mid-run", "saved before", twin=CachedPlan)
class PlanRefreshesRateOnly(CachedPlan):
    """Later saves refresh only the rate, and keep the first save's decay, betas and eps."""

    def refresh(self, cached, live):
        return {**cached, "lr": live["lr"]}
