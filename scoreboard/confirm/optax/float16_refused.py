import jax.numpy as jnp
import optax

p, optimizer = jnp.zeros(1, jnp.float16), optax.adamw(1e-3)
try:
    print(optimizer.update(p, optimizer.init(p), p)[0].item())
except ValueError as error:
    print(f"ValueError: {error}".partition(" (")[0])
