import numpy as np

from adam_oracle.numbers import Array


def whole_buffer(array: Array) -> tuple[Array, int]:
    """All the memory that an array is a view of, flat, and the offset of its first element."""
    whole = array
    while array.size and isinstance(whole.base, np.ndarray):
        whole = whole.base
    buffer = whole.ravel("K").view(array.dtype)
    return buffer, (array.ctypes.data - buffer.ctypes.data) // array.itemsize if array.size else 0
