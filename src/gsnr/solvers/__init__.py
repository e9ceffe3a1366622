"""Solvers: generators of iterates for a `Problem`, and the one driver that runs them."""
