"""The quantiser as the probe found it, and what it can do to a run in which every single step conforms."""

from collections.abc import Iterator

import numpy as np

from adam_conformance.adapters.subject import Subject
from adam_conformance.checks.suite import Check, Suite
from adam_conformance.judge import Blocked, Failure, NotChecked
from adam_conformance.quantised.probe import LARGEST_TRIED, Quantisation
from adam_conformance.quantised.trials import scattered
from adam_conformance.runner.results import CodeBook, Finding, Result
from adam_conformance.scenarios.owners import Owner
from adam_oracle.cases import Case, Inputs
from adam_oracle.catalogue import DEFAULT
from adam_oracle.equations import Settings
from adam_oracle.numbers import FAST, Array
from adam_oracle.solve import steps

REACHED, PROBE = "quantised-state/reached", "quantised-state/nearest-code"
_UNIT_LR = DEFAULT._replace(lr=1.0)
_TOO_FAR, _FEWEST_CODES, _CLAMP_THAT_MATTERS = 10, 15, 2.0**-80


def checks(suite: Suite) -> Iterator[Check]:
    yield Check(REACHED, _reached)
    yield Check(PROBE, _nearest_code)
    yield Check(Owner.QUANTISER.value, _in_scenarios)
    hazards = {"zero-not-kept": _zero, "v-rounds-to-zero": _v_vanishes, "clamped-scale": _clamp, "code-book": _book}
    yield from (Check(f"quantised-hazards/{name}", hazard) for name, hazard in hazards.items())


def _reached(suite: Suite, result: Result) -> None:
    quantisation = suite.subject.quantisation
    if quantisation and quantisation.shape is None and not quantisation.crash:
        summary = f"it is declared quantised, but no tensor of up to {LARGEST_TRIED:,} elements is"
        advice = "Lower its smallest quantised size with --adam-opt, or leave the declaration out."
        raise Failure(f"{summary}, so that path was not tested", Finding("never-quantised", summary, advice))


def _quantisation(suite: Suite) -> Quantisation:
    if (quantisation := suite.subject.quantisation) is None or not (quantisation.shape or quantisation.crash):
        raise Blocked(REACHED)
    return quantisation


def _require_probed(quantisation: Quantisation) -> None:
    for reason in quantisation.unprobed.values():
        raise NotChecked(str(reason))


def _nearest_code(suite: Suite, result: Result) -> None:
    quantisation = _quantisation(suite)
    for name, (quantiser, (exact, _, stored), _) in quantisation.learnt.items():
        # The worst error in each fifth of a decade.
        sizes, errors = np.abs(exact[exact != 0] / exact.max()), np.abs(stored / exact - 1)[exact != 0]
        bins = np.round(np.log10(sizes) * 5) / 5
        worst = [[float(size), float(np.nan_to_num(errors[bins == size]).max())] for size in np.unique(bins)]
        result.books.append(CodeBook(name, (quantiser.book ** (1 + quantiser.design.of_root)).tolist(), worst))
    if quantisation.failure:
        raise quantisation.failure
    _require_probed(quantisation)


def _in_scenarios(suite: Suite, result: Result) -> None:
    quantisation = _quantisation(suite)
    if quantisation.failure:
        raise Blocked(PROBE)
    _require_probed(quantisation)


def _sound(suite: Suite) -> Quantisation:
    """A hazard is measured only where the optimizer does what its design says."""
    if (quantisation := _quantisation(suite)).failure:
        raise Blocked(PROBE)
    suite.survey.require_running()
    return quantisation


def _moves(subject: Subject, shape: tuple[int, ...], settings: Settings, history: list[Array]) -> tuple[Array, Array]:
    """By lane, θ's mean move in the last of these steps; and the exact one. The lanes repeat along the tensor."""
    precision, lanes, settings = subject.precision, len(history[0]), subject.usable(settings)
    history = [FAST.array(gradients.astype(precision.grads.dtype)) for gradients in history]
    driver = subject.start(settings, [np.zeros(shape, precision.params.dtype)])
    for gradients in history:
        (moved,) = driver.step(
            [np.resize(gradients, shape).astype(precision.grads.dtype)], [np.zeros(shape, precision.params.dtype)]
        )
    *_, last = steps(
        Case("hazard", "", settings, tuple(Inputs(settings.lr, g, np.zeros(lanes)) for g in history)),
        subject.dialect,
        FAST,
    )
    return FAST.array(moved).ravel()[: moved.size // lanes * lanes].reshape(-1, lanes).mean(
        axis=0
    ) / settings.lr, last.params / settings.lr


def _zero(suite: Suite, result: Result) -> None:
    quantisation, gradients = _sound(suite), np.array([1.0, 0.0, -0.7, 0.3])
    assert quantisation.shape
    (trial,) = quantisation.trials.step(np.resize(gradients, quantisation.shape))
    shares = {
        name: float(np.abs(stored[exact == 0]).max() / exact.max())
        for name, (exact, _, stored) in trial.moments.items()
    }
    if lost := [f"as {share:.2g} of its block's largest {name}" for name, share in shares.items() if share]:
        moved, _ = _moves(suite.subject, quantisation.shape, _UNIT_LR, [gradients] * 10)
        drift = f"; an element that has never had a gradient moves by {abs(moved[1]):.3g}·α in its tenth step"
        raise Failure(f"0 is stored {' and '.join(lost)}{drift if moved[1] else ''}")


def _v_vanishes(suite: Suite, result: Result) -> None:
    quantisation, gradients = _sound(suite), np.array([1.0, *np.geomspace(0.3, 1e-7, 31)])
    assert quantisation.shape
    moved, due = np.abs(_moves(suite.subject, quantisation.shape, _UNIT_LR, [gradients, gradients * 0]))
    if moved[worst := int(np.argmax(moved / due))] > _TOO_FAR * due[worst]:
        raise Failure(
            f"v is rounded to almost 0 while m survives: g = {gradients[worst]:.1g} beside g = 1, and then g = 0, "
            f"moves θ by {moved[worst]:,.0f}·α where {due[worst]:.2g}·α is right"
        )


def _clamp(suite: Suite, result: Result) -> None:
    quantisation, subject = _sound(suite), suite.subject
    _require_probed(quantisation)
    scales = {name: each.quantiser.smallest_scale for name, each in quantisation.learnt.items()}
    # The gradients that meet each clamp.
    reach = {
        name: scale ** (0.5 if name == "v" else 1) for name, scale in scales.items() if scale > _CLAMP_THAT_MATTERS
    }
    if not reach or not (shape := quantisation.shape):
        return
    name = max(reach, key=reach.__getitem__)

    def share_moved(size: float) -> float:
        history = [(0.2 + scattered((32,), step)) * size for step in range(10)]
        moved, due = _moves(subject, shape, _UNIT_LR._replace(eps=size * 1e-3), history)
        return float(moved.sum() / due.sum())

    sizes = 10.0 ** (np.floor(np.log10(reach[name])) - np.arange(1, 5))
    shares = {size: share_moved(size) for size in sizes}
    size = next((size for size in sizes if not 1 / 2 < shares[size] < 2), sizes[-1])  # the largest that it harms
    raise Failure(
        f"the scale of {name} is clamped below {scales[name]:.0e}: at g near {size:.0e}, "
        f"θ moves {shares[size]:.2g} times as far as it should, against {share_moved(1.0):.2g} at g near 1"
    )


def _book(suite: Suite, result: Result) -> None:
    quantisation = _sound(suite)
    _require_probed(quantisation)
    for name, each in quantisation.learnt.items():
        book = each.quantiser.book
        gap, reach = float(np.diff(book).max()), float(book[-1] - book[0])
        if len(book) < _FEWEST_CODES or gap > reach / 7:
            raise Failure(
                f"the book of {name} is coarse: it has {len(book)} codes, and a gap of {gap:.2g} of the scale"
            )
        # No width in bits leaves this many codes unused.
        if len(book) < 0.7 * (room := 1 << (len(book) - 1).bit_length()) and not (
            name == "v" and len(book) * 2 <= room + 2
        ):
            raise Failure(f"the book of {name} may be cut short: {len(book)} codes are reached, of {room}")
