"""How far a correct evaluation can be from the exact result. docs/error-model.md derives it."""
