"""Decorators that enter a class into the zoo under its own name."""

BROKEN = {}
CORRECT = {}


def _enter(table, cls):
    if cls.__name__ in table:
        raise ValueError(f"two optimizers are named {cls.__name__}")
    table[cls.__name__] = cls
    return cls


def broken(dtypes=("float32", "float64")):
    """Register a class with one fault, which violates the specification in each of `dtypes`."""

    def register(cls):
        cls.kind = cls.__module__.rpartition(".")[2]
        cls.wrong_in = dtypes
        return _enter(BROKEN, cls)

    return register


def correct(cls):
    return _enter(CORRECT, cls)
