"""Decorators that enter a class into the zoo under its own name."""

import re

BROKEN = {}
CORRECT = {}
# Within the bound in bfloat16; docs/precision.md says why.
INVISIBLE = "invisible"


def _enter(table, cls):
    if cls.__name__ in table:
        raise ValueError(f"two optimizers are named {cls.__name__}")
    table[cls.__name__] = cls
    return cls


def onset(first_wrong):
    """A fragment for an error that creeps out of its bound: "by" a later step is true too, but "from" one is not."""

    def is_said(text):
        by = re.search(r"wrong by step (\d+)", text)
        return int(by[1]) >= first_wrong if by else f"wrong from step {first_wrong} on" in text

    return is_said


def broken(
    *cause,
    dtypes=("float32", "float64"),
    also=(),
    bfloat16=None,
    misdiagnosed="",
    misdiagnosed_in=("float32", "float64", "bfloat16"),
):
    """Register a class with one fault, which violates the specification in each of `dtypes`.

    Write `cause` from what the code does, before running the gate. Each fragment of it is a regular expression or an
    `onset`. The first finding's "id: summary" must contain them all, and each further finding one of them or of `also`.
    `bfloat16` is INVISIBLE, or the coarser cause that the wider bound allows.

    Where the diagnosis is false, misleading or missing, keep the true cause and say what is wrong in `misdiagnosed`.
    """
    if not cause:
        raise TypeError("state the cause that a true diagnosis must name")

    def register(cls):
        cls.kind = cls.__module__.rpartition(".")[2]
        cls.wrong_in = dtypes
        cls.cause, cls.also, cls.in_bfloat16 = cause, also, bfloat16
        cls.misdiagnosed = dict.fromkeys(misdiagnosed_in, misdiagnosed) if misdiagnosed else {}
        return _enter(BROKEN, cls)

    return register


def correct(cls):
    return _enter(CORRECT, cls)
