"""optax factories in which K calls make one update. The accumulator of MultiSteps is float32, so only that fits."""

import optax

from .registry import fails


def whole_inside(learning_rate, b1, b2, eps, weight_decay):
    return optax.MultiSteps(
        optax.adamw(learning_rate, b1, b2, eps, weight_decay=weight_decay), 4
    ).gradient_transformation()


@fails("float32/decay/with-update", "between updates", twin=whole_inside, accumulate=4)
def decay_outside(learning_rate, b1, b2, eps, weight_decay):
    """Decay is chained outside MultiSteps and applies on every call."""

    return optax.chain(
        optax.MultiSteps(optax.scale_by_adam(b1, b2, eps), 4).gradient_transformation(),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(learning_rate),
    )


def _halving(learning_rate, b1, b2, eps, weight_decay):
    return optax.chain(optax.scale(1 / 2), optax.adamw(learning_rate, b1, b2, eps, weight_decay=weight_decay))


def sum_then_divide(learning_rate, b1, b2, eps, weight_decay):
    return optax.MultiSteps(_halving(learning_rate, b1, b2, eps, weight_decay), 2, use_grad_mean=False)


@fails("float32/moments/sign-changes", "divided", twin=sum_then_divide, accumulate=2)
def divided_twice(learning_rate, b1, b2, eps, weight_decay):
    """The mean gradient is divided by K again."""
    return optax.MultiSteps(_halving(learning_rate, b1, b2, eps, weight_decay), 2)
