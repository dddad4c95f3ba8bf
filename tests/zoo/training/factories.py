"""Functions in which trainers build their optimizer."""

import torch

from .registry import fails


class Wrapper:
    def __init__(self, optimizer):
        self.optimizer = optimizer

    def __getattr__(self, name):
        if name == "optimizer":
            raise AttributeError(name)
        return getattr(self.optimizer, name)

    def step(self, closure=None):
        return self.optimizer.step(closure)


class WrapperHoldingGroups(Wrapper):
    def __init__(self, optimizer):
        super().__init__(optimizer)
        self.param_groups = optimizer.param_groups


def wrapped(params, lr, betas, eps, weight_decay):
    return Wrapper(torch.optim.AdamW(params, lr, betas, eps, weight_decay))


@fails("float32/resume/same-settings", "α is changed", twin=wrapped, with_covering=True)
def wrapped_holding_groups(params, lr, betas, eps, weight_decay):
    """The wrapper keeps the old param_groups list, so after a load changes of rate never arrive."""

    return WrapperHoldingGroups(torch.optim.AdamW(params, lr, betas, eps, weight_decay))


def from_model(model, lr, betas, eps, weight_decay):
    config = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
    return torch.optim.AdamW(
        [p for p in model.parameters() if p.requires_grad], **{k: v for k, v in config.items() if v is not None}
    )


@fails("float32/update/search", "λ = 0", twin=from_model)
def from_model_dropping_zeros(model, lr, betas, eps, weight_decay):
    """Settings of 0 are dropped, so a decay of 0 becomes torch's default of 0.01."""

    config = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
    return torch.optim.AdamW(
        [p for p in model.parameters() if p.requires_grad], **{k: v for k, v in config.items() if v}
    )
