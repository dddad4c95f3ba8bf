"""Time every interface beside its baseline, as the table of docs/performance.md. `tox -e benchmarks [-- PART]`."""

import importlib
import sys

from timing import HEADER

# Processes come first: a child's peak memory starts from its parent's, and the other part loads torch.
PARTS = ("commands", "library")

if __name__ == "__main__":
    print(HEADER)
    for part in sys.argv[1:] or PARTS:
        for row in importlib.import_module(part).rows():
            print(row, flush=True)
