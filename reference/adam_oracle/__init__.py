"""What is right: Adam's equations, number formats, the error model and the golden vectors."""

from adam_oracle.optimizer import Adam

__all__ = ["Adam"]
