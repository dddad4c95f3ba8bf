"""The golden cases. Sensitivity comes from the choices made here, never from trimming a bound."""

from collections.abc import Iterator
from itertools import product

from adam_oracle.cases import Case
from adam_oracle.equations import Settings
from adam_oracle.formats import FLOAT16, FLOAT64
from adam_oracle.histories import MOVING, ONE_SIGNED, Recipe, cook
from adam_oracle.precision import Precision

DEFAULT = Settings()
# Exact in every format, and with short memories: the bound stays near 20 u.
DYADIC = Settings(0.125, (0.5, 0.75), 2.0**-6)
# Exact in no format, so that a narrowed hyperparameter shows, and still well conditioned.
UNEVEN = Settings(0.3, (0.3, 0.6), 0.3, 0.7)
DECAYING = DYADIC._replace(lr=0.5, weight_decay=0.5)
NEAR_ONE = (-3, 1)

# Every lane feels ε, decay and both moments, so one element anywhere in a tensor exposes a fault.
LANES = Recipe(
    "update/lanes", "a fault in any term, at any position",
    UNEVEN, 4, (*MOVING, "fading"), (-2, 0), "changed", (-3, -1), lanes=16,
)  # fmt: skip
PLAIN_LANES = LANES._replace(id="update/lanes-without-decay", settings=UNEVEN._replace(weight_decay=0.0))
# By its last period this run has forgotten its start, so that period can be repeated for ever.
STEADY = Recipe(
    "step-count/steady-run", "state that drifts or is reset, and a correction dropped once β^t is small",
    DYADIC._replace(betas=(0.25, 0.5), eps=2.0**-56), 84, MOVING[1:], (-54, 42), lanes=3, period=7,
)  # fmt: skip

_COMMON = {
    "llm": Settings(3e-4, (0.9, 0.95), 1e-8, 0.1),
    "bert": Settings(1e-4, (0.9, 0.999), 1e-6, 0.01),
    "transformer": Settings(5e-4, (0.9, 0.98), 1e-9),
    "gan": Settings(2e-4, (0.5, 0.999), 1e-7),
    "radiance-field": Settings(1e-2, (0.9, 0.99), 1e-15, 1e-6),
    "reinforcement": Settings(2.5e-4, (0.9, 0.999), 1e-5),
}

# fmt: off
_RECIPES = (
    Recipe("update/first-step", "a missing or misplaced correction", DEFAULT, 1, ["constant"], (-40, 20)),
    Recipe("update/defaults", "any error in the formula at the default settings", DEFAULT, 10),
    Recipe("update/dyadic", "a small error in any term", DYADIC, 8),
    Recipe("update/dyadic-slow", "a small error that needs long memories",
           Settings(2.0**-7, (0.875, 1 - 2.0**-6), 2.0**-20), 10),
    *(Recipe(f"update/common-{name}", "a fault at settings in wide use", settings, 4, params="changed",
             sizes=(-16, 0)) for name, settings in _COMMON.items()),
    LANES,
    PLAIN_LANES,
    Recipe("moments/fading", "stale moments, a hidden running maximum, a floor under v",
           DYADIC._replace(betas=(0.5, 0.25), eps=2.0**-60), 20, ["impulse", "fading", "spike"], lanes=6),
    Recipe("moments/sign-changes", "|g| or (g-m)² in v; updates masked by sign",
           DYADIC, 6, ["alternating", "centred", "reversing"], NEAR_ONE),
    Recipe("moments/large-ratio", "a clipped update, where m far exceeds √v",
           Settings(0.125, (0.875, 0.0), 2.0**-20), 4, ["impulse", "spike", "fading"], (0, 4)),
    Recipe("moments/small-ratio", "m flushed to zero, where it is far below √v",
           DYADIC._replace(betas=(2.0**-8, 0.875)), 8, ["impulse"], NEAR_ONE, lanes=2),
    Recipe("bias-correction/short-memories", "a correction missing, misapplied or one step off",
           DYADIC._replace(betas=(0.75, 0.5)), 5, ONE_SIGNED, NEAR_ONE),
    Recipe("bias-correction/long-memories", "a correction from a narrowed β, or clamped",
           Settings(0.125, (0.99, 0.999), 2.0**-6), 4, ONE_SIGNED, (2, 5)),
    *(Recipe(f"bias-correction/only-{name}-remembers", "one correction dropped when the other has run out",
             DYADIC._replace(betas=betas), 12, ONE_SIGNED, NEAR_ONE, lanes=2)
      for name, betas in (("m", (0.9375, 1e-30)), ("v", (1e-30, 0.9375)))),
    Recipe("epsilon/minute", "ε raised or lost where its square underflows",
           DYADIC._replace(eps=2e-20), 1, ["constant"], (-55, -50), lanes=4),
    Recipe("epsilon/around-default", "ε before the correction, under the root, clamped or ignored",
           DEFAULT._replace(lr=1.0), 3, ONE_SIGNED, (-30, -23)),
    Recipe("epsilon/large", "ε hard-coded, narrowed or misplaced",
           Settings(0.5, (0.5, 0.875), 1.7), 3, ONE_SIGNED, (-2, 2)),
    Recipe("epsilon/tiny", "a floor under ε, v or the denominator",
           DYADIC._replace(eps=1e-17), 3, ONE_SIGNED, (-58, -40)),
    Recipe("epsilon/zero", "ε = 0 replaced by a default", DYADIC._replace(eps=0.0), 3, ONE_SIGNED, (-50, 4)),
    Recipe("accuracy/below-epsilon", "a constant relative error of 17 u in the update",
           Settings(2.0**-4, (0.0, 2.0**-4), 2.0**-27), 2, ["growing"], (-52, -46), lanes=16),
    Recipe("accuracy/memoryless", "an approximate square root or division",
           Settings(0.25, (0.0, 0.0), 2.0**-12), 2, ["growing"], (0, 10), lanes=16),
    Recipe("accuracy/default-betas", "narrowed betas or state", DEFAULT, 10, ONE_SIGNED, lanes=6),
    Recipe("accuracy/beta2-four-nines", "β₂ rounded to a narrower type, or to 1",
           DEFAULT._replace(betas=(0.9, 0.9999)), 10, ONE_SIGNED, lanes=6),
    Recipe("accuracy/many-digits", "a hyperparameter that was printed with six digits",
           Settings(0.10000049, (0.10000049, 0.20000049), 1.0000049, 1.0000049), 2, ONE_SIGNED, (-6, 3), "changed",
           (-20, 0)),
    Recipe("gradient-range/cancelling", "a gradient taken for zero because its sum or first element is",
           DYADIC, 2, ["constant"], lanes=3, scales=(0.0, 0.75, -0.75)),
    Recipe("gradient-range/uniform", "a division by the tensor's spread",
           DYADIC, 2, ["noisy"], lanes=1, scales=(-1.5,)),
    Recipe("gradient-range/sparse", "a path of its own for mostly zero gradients",
           DECAYING, 3, ["impulse"] * 15 + ["noisy"], NEAR_ONE, "changed", NEAR_ONE, lanes=16),
    Recipe("gradient-range/far-below-epsilon", "small gradients flushed or skipped",
           DEFAULT._replace(lr=1.0), 3, MOVING, (-100, -40)),
    Recipe("gradient-range/huge", "clipping, or a narrow intermediate that overflows",
           DYADIC, 4, (*MOVING, "spike"), (14, 49)),
    Recipe("gradient-range/mixed", "scaling by a norm or a maximum over the tensor",
           DYADIC._replace(eps=2.0**-27), 3, MOVING, (-40, 49)),
    Recipe("zero-gradient/at-rest", "NaN from 0/0, or drift", DEFAULT, 2, ["zero"], params="changed"),
    Recipe("zero-gradient/pause", "a zero gradient taken for an absent one", DYADIC, 5, ["pausing"], NEAR_ONE),
    Recipe("zero-gradient/late-start", "steps not counted until the first gradient", DYADIC, 4, ["late"],
           NEAR_ONE),
    Recipe("decay/with-update", "decay coupled, late, of the wrong sign or size",
           DECAYING, 4, MOVING, NEAR_ONE, "changed", NEAR_ONE),
    Recipe("decay/alone", "decay skipped where the gradient is zero, or for small or large parameters",
           DECAYING._replace(lr=0.3), 2, ["zero"], params="changed", sizes=(-60, 50)),
    Recipe("decay/all-ones", "a tensor exempted because it looks like a norm layer's gain",
           DECAYING, 1, MOVING, NEAR_ONE, "one", lanes=4),
    Recipe("decay/slight", "a threshold under which decay is dropped",
           DYADIC._replace(lr=1.0, weight_decay=2.0**-19), 2, ["zero"], params="changed"),
    Recipe("decay/tiny-lambda", "a threshold under which λ is taken for zero",
           DYADIC._replace(lr=2.0**38, weight_decay=2.0**-40, eps=1.0), 2, ["zero"], params="changed"),
    Recipe("decay/to-zero", "α·λ = 1 mishandled", DECAYING._replace(weight_decay=2.0), 3, MOVING, NEAR_ONE,
           "changed", NEAR_ONE),
    Recipe("decay/past-zero", "1-α·λ clamped at zero", DECAYING._replace(weight_decay=5.0), 3, MOVING, NEAR_ONE,
           "changed", NEAR_ONE),
    Recipe("zero-params/with-decay", "decay that leaks into the update", DECAYING, 4, MOVING, NEAR_ONE),
    Recipe("zero-decay/nonzero-params", "λ = 0 replaced by a default; parameters clamped",
           DYADIC._replace(lr=64.0), 3, MOVING, NEAR_ONE, "changed", (2, 20)),
    Recipe("caller-params/fed-back", "an error that builds up along a trajectory",
           Settings(0.01, (0.9, 0.999), 1e-8, 0.1), 12, params="fed-back", sizes=(-8, 0), lanes=8),
    Recipe("caller-params/changed", "a private copy of the parameters", DYADIC, 4, MOVING, NEAR_ONE, "changed",
           (-5, -1)),
    Recipe("caller-params/nudged", "a private copy that is refreshed only after a large change",
           DYADIC, 2, ["zero"], params="nudged", lanes=4),
    Recipe("learning-rate/schedule", "a changed α ignored, in the update or in the decay",
           DECAYING, 6, MOVING, NEAR_ONE, "changed", NEAR_ONE, lrs=(0.5, 0.125, 0.125, 0.0, 0.75, 0.3)),
    Recipe("learning-rate/warm-up", "no state kept while α = 0; α folded in when it was 0",
           DECAYING._replace(lr=0.0), 4, (*MOVING, "zero"), NEAR_ONE, "changed", NEAR_ONE,
           lrs=(0.0, 0.0, 0.25, 0.5)),
    Recipe("learning-rate/small-changes", "a change of α ignored because it is small, or because α is",
           Settings(0.25, (0.0, 0.0), 16.0), 5, ["constant"], lanes=6, lrs=(0.25, 0.2500005, 0.25, 1.3e-13, 2.7e-13)),
    Recipe("hyperparameter-range/lr-zero", "NaN or movement at α = 0",
           DEFAULT._replace(lr=0.0, weight_decay=0.1), 2, params="changed"),
    Recipe("hyperparameter-range/lr-tiny", "a floor under α", DYADIC._replace(lr=1e-12), 2, MOVING),
    Recipe("hyperparameter-range/beta1-zero", "β₁ = 0 mishandled", DYADIC._replace(betas=(0.0, 0.75)), 3),
    Recipe("hyperparameter-range/beta2-zero", "β₂ = 0 mishandled", DYADIC._replace(betas=(0.5, 0.0)), 3),
    Recipe("hyperparameter-range/betas-small", "a small β taken for zero",
           DYADIC._replace(betas=(1e-3, 1e-4)), 3),
)

# Cases beyond what float32 can hold or judge.
_FLOAT64_RECIPES = (
    Recipe("epsilon/below-float32", "a floor at float32's smallest number",
           DYADIC._replace(eps=1e-100), 3, ONE_SIGNED, (-340, -130)),
    *(Recipe(f"hyperparameter-range/betas-{nines}-nines", "a shortcut for 1-β^t where β is near 1",
             DYADIC._replace(betas=(1 - 10.0**-nines, 1 - 0.5 * 10.0**-nines)), 3, ONE_SIGNED, lanes=2)
      for nines in (5, 7)),
    Recipe("decay/below-float32", "1-α·λ formed in float32",
           DYADIC._replace(lr=1e-6, weight_decay=1e-6), 2, ["zero"], params="changed"),
)
# fmt: on


def _pairs() -> Iterator[Recipe]:
    """An orthogonal array: any two of these six factors meet at every pair of their levels."""
    third = 1 / 3
    # Most keep α constant, so that an adapter without set_lr meets those pairs too.
    lrs = ((third,) * 3, (3.0,) * 3, (2.0**-6,) * 3, (0.0, third, third), (third, 0.0, 0.5))
    shapes = (MOVING, ["pausing"], ["late"], ["impulse", "noisy"], ["fading"])
    for row, column in product(range(5), repeat=2):
        level = [column, *((row + factor * column) % 5 for factor in range(5))]
        beta2 = (0.0, 0.25, 0.5, 0.6, 0.875)[level[0]]
        beta1 = (0.0, 0.3, beta2, 0.5, 0.9)[level[1]]
        eps, decay = (1e-8, 2.0**-10, 0.1, 1.0, 4.0)[level[2]], (0.0, 0.0, 0.01, third, 2.0)[level[3]]
        yield Recipe(
            f"hyperparameter-range/pairs-beta2-{beta2:g}-row-{row}".replace(".", "p"),
            "a special path for one setting that mishandles another",
            Settings(lrs[level[4]][0], (beta1, beta2), eps, decay),
            *(3, shapes[level[5]], NEAR_ONE, "changed", (-6, 0), lrs[level[4]]),
            lanes=4,
        )


JUMPS = (256, 2048, 8192, 32768, 65536, 10**6, 10**7 - 1)


def slow_betas(t: int, precision: Precision) -> tuple[float, float]:
    """Betas whose corrections still change at step t, as far as the precision can judge."""
    finest = 12 if precision.coarsest.largest <= FLOAT16.largest else precision.scalar.digits - 6
    # 16 bits need the steepest corrections, 1-β^t ≈ t·(1-β). In wider formats those would swell the bound.
    power = min(t.bit_length() + (4 if precision.coarsest.unit >= FLOAT16.unit else 0), finest)
    if precision.coarsest.unit < FLOAT16.unit:
        # x + β·(s-x) is off by 2u/(1-β). Where that would hide a stale correction, give up some of β^t for it.
        power = min(power, max(t.bit_length() - 2, precision.scalar.digits - 9))
    return 1 - 2.0 ** (1 - power), 1 - 2.0**-power


def recipes(precision: Precision) -> list[Recipe]:
    near_one = DYADIC._replace(betas=slow_betas(2**60, precision))
    return [
        *_RECIPES,
        *_pairs(),
        *(_FLOAT64_RECIPES if precision.coarsest.unit == FLOAT64.unit else ()),
        Recipe("hyperparameter-range/betas-near-one", "β clamped or narrowed", near_one, 3, ONE_SIGNED, (3, 5)),
        STEADY,
        *(
            Recipe(
                f"step-count/jump-to-{t}",
                "a counter in a narrow type; a correction that is tabulated or cut off",
                DYADIC._replace(betas=slow_betas(t, precision)),
                *(4, ONE_SIGNED, NEAR_ONE),
                lanes=4,
                start=t - 2,
            )
            for t in JUMPS
        ),
    ]


def golden_cases(precision: Precision) -> list[Case]:
    return [cook(recipe, precision) for recipe in recipes(precision)]
