import jax
from jax.example_libraries import optimizers


@jax.jit
def _update(p, g, m, v, i, *settings):
    _, update, _ = optimizers.adam(*settings)
    state = optimizers.pack_optimizer_state(optimizers.JoinPoint((p, m, v)))
    return optimizers.unpack_optimizer_state(update(i, g, state)).subtree


def adam(p: jax.Array, g: jax.Array, m: jax.Array, v: jax.Array, t, lr, b1, b2, eps):
    return _update(p, g, m, v, float(t - 1), lr, b1, b2, eps)  # the caller counts the steps
