"""Optimizers that keep a float32 copy of each 16-bit parameter."""

import torch

from .base import HALF, MOMENTS, Base, hyper, params_of, update, wide
from .registry import advised, fails

PRECISION = "master=float32,state=float32"


class Master(Base):
    """The copy follows weights that are written from outside."""

    KEEP_WIDE = (*MOMENTS, "master_param")

    def zeros(self, p):
        return torch.zeros_like(wide(p))

    def master(self, p, s):
        old = s.get("master_param")
        s["master_param"] = p.float() if old is None else torch.where(old.to(p.dtype) == p, old, p.float())
        return s["master_param"]

    def apply(self, group, p, g):
        s = self.state[p]
        master = self.master(p, s) if p.dtype in HALF else p
        update(master, g, s["exp_avg"], s["exp_avg_sq"], s["step"], *hyper(group))
        p.copy_(master)

    def load_state_dict(self, state_dict):
        super().load_state_dict(state_dict)  # which casts all state to the parameter's dtype
        ids = [i for group in state_dict["param_groups"] for i in group["params"]]
        for i, p in zip(ids, params_of(self), strict=True):
            for k, v in state_dict["state"].get(i, {}).items():
                if torch.is_tensor(v):
                    self.state[p][k] = v.clone() if k in self.KEEP_WIDE else self.state[p][k].to(v.dtype)


@advised("bfloat16/master-weights/loaded-after-construction", "overwritten", twin=Master, precision=PRECISION)
class MasterAtConstruction(Master):
    """Master copies made by the constructor overwrite weights loaded later."""

    def add_param_group(self, param_group):
        super().add_param_group(param_group)
        for p in self.param_groups[-1]["params"]:
            if p.dtype in HALF:
                self.slots(p)["master_param"] = p.detach().float()

    def master(self, p, s):
        return s["master_param"]


@fails("bfloat16/resume/same-settings", "fewer digits", twin=Master, precision=PRECISION)
class MasterRoundedByLoad(Master):
    """A load rounds the master copy through the parameter's dtype."""

    KEEP_WIDE = MOMENTS
