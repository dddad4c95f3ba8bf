"""The ways in which a torch optimizer is saved and loaded."""

import io
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, is_set_apart: Callable[[object], bool]) -> None:
        super().__init__(file)
        self._is_set_apart, self._numbers = is_set_apart, dict[int, int]()
        self.tensors: list[Any] = []

    def persistent_id(self, value: object) -> int | None:
        if not self._is_set_apart(value):
            return None
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.tensors)
            self.tensors.append(value)
        return self._numbers[id(value)]


class _Reader(pickle.Unpickler):
    tensors: list[torch.Tensor]

    def persistent_load(self, number: int) -> torch.Tensor:
        return self.tensors[number]


def taken_apart(state: object, is_set_apart: Callable[[object], bool]) -> tuple[bytes, list[Any]]:
    """Pickled with the tensors apart, as torch.save does."""
    (writer := _Writer(file := io.BytesIO(), is_set_apart)).dump(state)
    return file.getvalue(), writer.tensors


def put_together(pickled: bytes, tensors: list[torch.Tensor]) -> Any:
    reader = _Reader(io.BytesIO(pickled))
    reader.tensors = tensors
    return reader.load()


class Copied:
    """A state_dict whose tensors are copied, which is far quicker than an archive."""

    def __init__(self, state: object) -> None:
        self._pickled, tensors = taken_apart(state, lambda value: type(value) is torch.Tensor)
        self._tensors = [tensor.detach().clone() for tensor in tensors]

    def read(self) -> Any:
        return put_together(self._pickled, [tensor.clone() for tensor in self._tensors])


class Live:
    """A state_dict as the optimizer hands it out."""

    def __init__(self, state: object) -> None:
        self._state = state

    def read(self) -> Any:
        return self._state


class Folder:
    """An empty folder, which lasts as long as this object."""

    def __init__(self) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="adam-conformance-", ignore_cleanup_errors=True)
        self.path = Path(self._temporary.name)

    def __del__(self) -> None:
        if temporary := getattr(self, "_temporary", None):
            temporary.cleanup()


class StateDictHelpers:
    """torch.distributed.checkpoint with its state-dict helpers, as its tutorial uses them."""

    def save(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, folder: Path) -> None:
        import torch.distributed.checkpoint as dcp
        from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict

        dcp.state_dict_saver.save({"optimizer": get_optimizer_state_dict(model, optimizer)}, checkpoint_id=folder)

    def load(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, folder: Path) -> None:
        import torch.distributed.checkpoint as dcp
        from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict

        state = {"optimizer": get_optimizer_state_dict(model, optimizer)}
        dcp.state_dict_loader.load(state, checkpoint_id=folder)
        set_optimizer_state_dict(model, optimizer, state["optimizer"])
