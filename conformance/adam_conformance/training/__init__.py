"""The oracle on the user's own tensors and training runs."""
