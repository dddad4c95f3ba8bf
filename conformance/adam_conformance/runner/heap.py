from functools import cache

import numpy as np


@cache
def keep_freed_memory() -> None:
    """Spare array temporaries their page faults, which cost more than the arithmetic on them.

    glibc hands freed memory back to the system above a threshold that grows with the largest block freed so far,
    up to 32 MiB (see mallopt(3)). This block is never touched, so it costs nothing, there or elsewhere.
    """
    np.empty(31 * 2**20, np.uint8)
