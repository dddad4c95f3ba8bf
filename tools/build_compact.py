"""Choose the elements and steps of the compact vectors, and write reference/adam_oracle/compact.json.

It first covers each arithmetic fault of the zoo that the full set catches, as cheaply as it can. The room that is left
goes to one element of further cases, for faults that the zoo lacks. Run it with `tests` on PYTHONPATH.
"""

import json

import numpy as np

from adam_oracle import vector_files
from adam_oracle.compact import PICKS, Pick, compacted
from zoo.vectors import ARITHMETIC, first_wrong_steps

DTYPES = ("float32", "float64")
# In bytes: a case, a step, and an element in a step.
CASE, STEP, ELEMENT, ROOM = 230, 170, 285, 90_000


def size(pick: Pick | None) -> int:
    return CASE + pick.steps * (STEP + ELEMENT * len(pick.lanes)) if pick else 0


def joined(old: Pick | None, new: Pick) -> Pick:
    return Pick(sorted({*old.lanes, *new.lanes}), max(old.steps, new.steps)) if old else new


def catches(fault: tuple[str, str], id: str, pick: Pick) -> bool:
    vector = VECTORS[fault[1]].get(id)
    return bool(vector) and bool(first_wrong_steps(ARITHMETIC[fault[0]], compacted(vector, pick), fault[1]).any())


VECTORS = {dtype: vector_files.load(dtype) for dtype in DTYPES}


def main() -> None:
    wrong = {
        (name, dtype): {id: first_wrong_steps(adapter, vector, dtype) for id, vector in VECTORS[dtype].items()}
        for name, adapter in ARITHMETIC.items()
        for dtype in DTYPES
    }
    left = {fault for fault, cases in wrong.items() if any(steps.any() for steps in cases.values())}
    picks: dict[str, Pick] = {}
    needs_neighbours: set[tuple[str, str]] = set()
    while left:
        gains: dict[tuple[str, tuple[int, ...], int], set[tuple[str, str]]] = {}
        for fault in sorted(left):
            for id, steps in wrong[fault].items():
                alone = [((int(lane),), int(steps[lane])) for lane in np.flatnonzero(steps)]
                whole = [(tuple(range(len(steps))), min(step for _, step in alone))] if alone else []
                for lanes, first in whole if fault in needs_neighbours else alone:
                    for count in range(first, min(first + 4, len(VECTORS[fault[1]][id].case.steps) + 1)):
                        gains.setdefault((id, lanes, count), set()).add(fault)

        def worth(key: tuple[str, tuple[int, ...], int]) -> float:
            old = picks.get(key[0])
            return len(gains[key]) / max(size(joined(old, Pick(list(key[1]), key[2]))) - size(old), 1)  # noqa: B023

        id, lanes, count = best = max(gains, key=worth)
        pick = joined(picks.get(id), Pick(list(lanes), count))
        if caught := {fault for fault in left if catches(fault, id, pick)}:
            picks[id] = pick
        needs_neighbours |= gains[best] - caught
        left -= caught
    print(f"the zoo takes {len(picks)} cases and about {sum(map(size, picks.values())):,} bytes")
    for id, vector in sorted(VECTORS[DTYPES[1]].items(), key=lambda item: "pairs" in item[0]):
        pick = Pick([int(np.argmax(vector.conclusive[:2].sum(axis=0)))], min(len(vector.case.steps), 2))
        if id not in picks and sum(map(size, (pick, *picks.values()))) < ROOM:
            picks[id] = pick
    PICKS.write_text(
        "{\n" + ",\n".join(f" {json.dumps(id)}: {json.dumps(picks[id])}" for id in sorted(picks)) + "\n}\n"
    )


if __name__ == "__main__":
    main()
