"""The wording of a weight or a moment that has become NaN or infinite."""

import math
from typing import NamedTuple

_NAMES = {"params": "the weight", "m": "m", "v": "v"}


class BadElement(NamedTuple):
    place: list[int]
    values: dict[str, float]  # of "params", and of "m" and "v" where there is state
    gradient: float | None  # in the step just taken, or None if this was found between steps


def describe(element: BadElement, last_clean: int | None, t: int) -> str:
    """`last_clean` is the latest step after which the whole tensor was seen to be finite, and `t` the latest step."""
    bad = {name: value for name, value in element.values.items() if not math.isfinite(value)}
    what = " and ".join(
        f"{_NAMES[name]} is {'NaN' if math.isnan(value) else 'infinite'}" for name, value in bad.items()
    )
    gradient, just_now = element.gradient, last_clean is not None and last_clean >= t - (element.gradient is not None)
    if last_clean is None:
        origin, advice = "It was so before the first watched step", ""
    elif gradient is not None and not math.isfinite(gradient):
        origin, advice = f"It began here, and a gradient brought it: g = {gradient}", "the loss and the backward pass"
    elif just_now and gradient is None:
        origin, advice = "It began between steps, and no gradient brought it", f"what wrote to it after step {t}"
    elif just_now:
        origin, advice = f"It began here, and no NaN gradient brought it: g = {gradient:.3g}", "eps, and at overflow"
    elif "m" in bad:
        origin, advice = f"It began here, after step {last_clean}, and a gradient brought it", "the backward pass"
    else:
        origin, advice = f"It began here, after step {last_clean}, and no NaN gradient brought it", ""
    return f"at {element.place}, {what}. {origin}." + f" Look at {advice}." * bool(advice)
