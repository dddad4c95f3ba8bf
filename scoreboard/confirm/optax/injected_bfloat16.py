import jax.numpy as jnp
import optax

p, optimizer = jnp.zeros(1, jnp.bfloat16), optax.inject_hyperparams(optax.adamw)(1e-3)
updates, _ = optimizer.update(jnp.ones_like(p), optimizer.init(p), p)
print(round(updates.item(), 4))
