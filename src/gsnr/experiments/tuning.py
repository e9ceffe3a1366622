"""The search that gives every method its settings."""

from collections.abc import Callable, Mapping

_LEAST_GAIN = 0.01  # dB
# A factor, and the most moves by it. Eight coarse moves span more than any setting has use for.
_MOVES = ((4.0, 8), (2.0, 1))


def climb(psnr: Callable[[dict[str, float]], float], start: Mapping[str, float]) -> dict[str, float]:
    """One option after another is multiplied or divided by a factor, for as long as that gains."""
    best = dict(start)
    for factor, most in _MOVES:
        for name in start:
            for move in (factor, 1 / factor):
                for _ in range(most):
                    trial = best | {name: best[name] * move}
                    if psnr(trial) < psnr(best) + _LEAST_GAIN:
                        break
                    best = trial
    return best
