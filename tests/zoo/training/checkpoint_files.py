"""Checkpoint classes that go wrong in finding and reading what they wrote."""

import copy

import torch

from .base import Checkpoint, params_of
from .registry import fails


class FilePerTensor:
    def files(self, folder):
        return sorted(folder.glob("state_*.pt"), key=lambda f: int(f.stem.split("_")[1]))

    def save(self, model, optimizer, folder):
        for old in list(folder.glob("state_*.pt")):
            old.unlink()
        for i, p in enumerate(params_of(optimizer)):
            torch.save(dict(optimizer.state.get(p, {})), folder / f"state_{i}.pt")
        torch.save(optimizer.state_dict()["param_groups"], folder / "groups.pt")

    def load(self, model, optimizer, folder):
        states = [torch.load(f) for f in self.files(folder)]
        optimizer.load_state_dict(
            {"state": {i: s for i, s in enumerate(states) if s}, "param_groups": torch.load(folder / "groups.pt")}
        )


@fails("float32/resume/same-settings", "list of 11", twin=FilePerTensor, with_covering=True)
class AlphabeticalFiles(FilePerTensor):
    """Per-tensor files are read in alphabetical order, so with more than ten tensors state goes to the wrong ones."""

    def files(self, folder):
        return sorted(folder.glob("state_*.pt"))


def settings_of(optimizer):
    return [copy.deepcopy({k: v for k, v in g.items() if k != "params"}) for g in optimizer.param_groups]


class ByName:
    def absent(self, optimizer, p):
        optimizer.state.pop(p, None)

    def save(self, model, optimizer, folder):
        state = {n: dict(optimizer.state[p]) for n, p in model.named_parameters() if optimizer.state.get(p)}
        torch.save({"state": state, "settings": settings_of(optimizer)}, folder / "named.pt")

    def load(self, model, optimizer, folder):
        saved = torch.load(folder / "named.pt")
        for name, p in model.named_parameters():
            if name in saved["state"]:
                optimizer.state[p] = saved["state"][name]
            else:
                self.absent(optimizer, p)
        for group, settings in zip(optimizer.param_groups, saved["settings"], strict=True):
            group.update(settings)


@fails("float32/resume/before-the-first-step", "of later steps is kept", twin=ByName)
class NonStrictRollback(ByName):
    """A rollback leaves later state on tensors that had none at the save."""

    def absent(self, optimizer, p):
        pass


class ReadCache(Checkpoint):
    """Retries after a loss spike read the same file again and again, so it is kept."""

    kept = None  # on the class, since it outlives each optimizer

    def hand_over(self, saved):
        return copy.deepcopy(saved)

    def save(self, model, optimizer, folder):
        type(self).kept = None
        super().save(model, optimizer, folder)

    def load(self, model, optimizer, folder):
        if self.kept is None or self.kept[0] != folder:
            type(self).kept = folder, torch.load(folder / "optimizer.pt")
        optimizer.load_state_dict(self.hand_over(self.kept[1]))


@fails("float32/resume/same-settings", "second load", twin=ReadCache)
class ReadCacheAliased(ReadCache):
    """A cached checkpoint becomes the live state, so a second load of the same folder gets later moments."""

    def hand_over(self, saved):
        return saved
