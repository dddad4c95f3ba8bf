"""Valid settings that a constructor may refuse. One check answers for each, and the others use a value nearby."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from adam_oracle.equations import Setting, Settings

ACCEPTED = "hyperparameter-range/accepted"
_ABOVE_ZERO, _BELOW_ONE = 2.0**-8, 0.75


class Boundary(NamedTuple):
    setting: Setting
    value: float  # above 1, it stands for all that are
    check: str = ACCEPTED

    def __str__(self) -> str:
        return f"{self.setting} > 1" if self.value > 1 else f"{self.setting} = {self.value:g}"

    def avoid(self, value: float) -> float:
        if value > 1 if self.value > 1 else value == self.value:
            return _BELOW_ONE if value else _ABOVE_ZERO
        return value


_ZEROS = (
    Boundary(Setting.LR, 0.0, "hyperparameter-range/lr-zero"),
    Boundary(Setting.EPS, 0.0, "epsilon/zero"),
    Boundary(Setting.BETA1, 0.0, "hyperparameter-range/beta1-zero"),
    Boundary(Setting.BETA2, 0.0, "hyperparameter-range/beta2-zero"),
)
_ONES, _LARGE = (
    tuple(Boundary(setting, value) for setting in (Setting.LR, Setting.EPS, Setting.DECAY)) for value in (1.0, 3.0)
)


def _at(boundaries: Iterable[Boundary], settings: Settings) -> Settings:
    for boundary in boundaries:
        settings = boundary.setting.put(settings, boundary.value)
    return settings


def find_refused(refusal: Callable[[Settings], str], accepted: Settings) -> dict[Boundary, str]:
    """Each boundary that is refused, and how. Most constructors take them all, so several are tried at once."""
    kinds = (_ZEROS, _ONES + _LARGE)  # what refuses 1 refuses more too
    doubtful = (boundary for kind in kinds if refusal(_at(kind, accepted)) for boundary in kind)
    return {boundary: how for boundary in doubtful if (how := refusal(_at([boundary], accepted)))}


def avoiding(boundaries: Iterable[Boundary], settings: Settings) -> Settings:
    for boundary in boundaries:
        settings = boundary.setting.put(settings, boundary.avoid(boundary.setting.of(settings)))
    return settings
