"""Optimizers whose verdict is known: the suite must fail all of BROKEN and pass all of CORRECT."""

from . import broken, correct
from .base import Adam, FullAdam
from .registry import BROKEN, CORRECT

__all__ = ["BROKEN", "CORRECT", "Adam", "FullAdam", "broken", "correct"]
