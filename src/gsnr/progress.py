"""How long work tells its caller how far it is."""

from collections.abc import Callable

Progress = Callable[[float], None]  # called with the fraction done


def silent(done: float) -> None:
    """The Progress of a caller that does not ask."""
