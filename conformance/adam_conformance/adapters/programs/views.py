"""Strided arrays on the wire: the buffers that they are views of, end to end, and each view's place in those."""

from collections.abc import Sequence

import numpy as np

from adam_conformance.adapters.memory import whole_buffer
from adam_oracle.numbers import Array


class Pool:
    def __init__(self, arrays: Sequence[Array]) -> None:
        self.buffers: list[Array] = []
        self.size, self.views = 0, list[str]()
        starts: dict[int, int] = {}
        for array in arrays:
            buffer, offset = whole_buffer(array)
            if (address := buffer.ctypes.data) not in starts or not array.size:  # tensors may share one
                starts[address] = self.size
                self.buffers.append(buffer)
                self.size += buffer.size
            strides = (stride // array.itemsize for stride in array.strides)
            self.views.append(",".join(map(str, (starts[address] + offset, *strides))))

    def take_back(self, returned: Array) -> None:
        """With whatever the program has written, between the views too."""
        for buffer, part in zip(
            self.buffers, np.split(returned, np.cumsum([b.size for b in self.buffers])[:-1]), strict=True
        ):
            buffer[...] = part
