"""Scenarios: runs as data, in which conditions meet. docs/scenarios.md describes them."""
