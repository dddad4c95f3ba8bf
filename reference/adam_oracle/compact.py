"""The few elements and steps of each case that the compact vectors keep. tools/build_compact.py chooses them."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from adam_oracle.solve import Vector

PICKS = Path(__file__).with_suffix(".json")


class Pick(NamedTuple):
    lanes: list[int]
    steps: int


def read_picks() -> dict[str, Pick]:
    return {id: Pick(*pick) for id, pick in json.loads(PICKS.read_bytes()).items()}


def compacted(vector: Vector, pick: Pick) -> Vector:
    lanes = np.array([lane for lane in pick.lanes if lane < vector.case.lanes], np.intp)
    return vector.first(min(pick.steps, len(vector.case.steps))).select(lanes)
