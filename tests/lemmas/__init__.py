"""The error model's inequalities, stated by running its own code on z3 terms. tests/test_lemmas.py proves them."""
