"""Optimizers whose state_dict is meant to be a snapshot."""

import copy

import torch

from .registry import advised


class Snapshots(torch.optim.AdamW):
    def state_dict(self):
        return copy.deepcopy(super().state_dict())

    def load_state_dict(self, state_dict):
        super().load_state_dict(copy.deepcopy(state_dict))


@advised("float32/shared-state/loaded-in-memory", "share", twin=Snapshots)
class SnapshotsMomentsOnly(torch.optim.AdamW):
    """An in-memory checkpoint copies the moments but leaves two optimizers sharing their counters."""

    @staticmethod
    def copied(sd):
        return {
            **sd,
            "state": {i: {k: v.clone() if k != "step" else v for k, v in s.items()} for i, s in sd["state"].items()},
        }

    def state_dict(self):
        return self.copied(super().state_dict())

    def load_state_dict(self, state_dict):
        super().load_state_dict(self.copied(state_dict))
