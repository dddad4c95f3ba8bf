"""Functions that build torch and optax optimizers. Each imports its own library only."""

import importlib
import importlib.util
import sys


def __getattr__(name):
    if name == "InjectedAdamW":
        import optax

        return optax.inject_hyperparams(optax.adamw)
    if name == "TimmAdamW":
        # Importing timm needs torchvision, which its optimizers do not: register the packages without running them.
        for package in ("timm", "timm.optim"):
            sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
        return importlib.import_module("timm.optim.adamw").AdamWLegacy
    raise AttributeError(name)


def accelerated(params, lr, betas, eps, weight_decay):
    import torch
    from accelerate import Accelerator

    return Accelerator(cpu=True).prepare(torch.optim.AdamW(params, lr, betas, eps, weight_decay))
