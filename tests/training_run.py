"""A small training run that tests can interfere with."""

import warnings

import torch

from adam_conformance import WatchWarning, watch


class Run:
    def __init__(self, make=torch.optim.AdamW, dtype=torch.float32, model=None, **watching):
        torch.manual_seed(0)
        self.dtype = dtype
        self.model = model or torch.nn.Sequential(torch.nn.Linear(8, 40), torch.nn.Tanh(), torch.nn.Linear(40, 1))
        self.model.to(dtype)
        self.optimizer = make(self.model.parameters())
        self.watcher = watch(self.optimizer, **{"names": self.model.named_parameters()} | watching)
        self.warnings = []

    def backward(self):
        self.model.zero_grad()
        (self.model(torch.randn(16, 8).to(self.dtype)) - 1).square().mean().backward()

    def train(self, steps, before_step=lambda: None, step=None):
        with warnings.catch_warnings(record=True, action="always") as caught:
            for _ in range(steps):
                self.backward()
                before_step()
                (step or self.optimizer.step)()
        self.warnings += [str(warning.message) for warning in caught if warning.category is WatchWarning]
        return self

    def states(self):
        return list(self.optimizer.state.values())

    def assert_sound(self, proved=4):
        report = self.watcher.report()
        assert (self.warnings, report.not_checked, report.ok) == ([], [], True), str(report)
        assert sum(record.status == "ok" for record in report.parameters) >= proved, str(report)

    def fault(self):
        """The one fault, which gave the one warning."""
        report = self.watcher.report()
        (fault,) = report.faults
        assert (self.warnings, report.ok, report.not_checked) == ([str(fault)], False, [])
        return fault
