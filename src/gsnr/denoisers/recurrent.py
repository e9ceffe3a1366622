"""A denoiser that builds on its own earlier calls."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from gsnr.denoisers.wrappers import NETWORK_MARGIN, NETWORK_TILE, turned, turned_back
from gsnr.linalg.tiles import in_tiles
from gsnr.networks.compact import CompactNet, Memory


class Recurrent:
    """Serves one run of one solver: it holds the last result, and the features of each tile and symmetry."""

    def __init__(self, network: CompactNet, symmetries: Sequence[int] = (0,)) -> None:
        self._network, self._symmetries = network, symmetries
        self._last: Tensor | None = None
        self._memories: dict[tuple[int, int, int], Memory] = {}

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        run = partial(self._tile, x, None if self._last is None else x - self._last, sigma)
        self._last = in_tiles(run, x.shape[-2:], NETWORK_TILE, NETWORK_MARGIN, self._network.period)
        return self._last

    def _tile(self, x: Tensor, news: Tensor | None, sigma: float, rows: slice, columns: slice) -> Tensor:
        results = []
        for symmetry in self._symmetries:
            key = rows.start, columns.start, symmetry
            part = turned(x[..., rows, columns], symmetry)
            part_news = None if news is None else turned(news[..., rows, columns], symmetry)
            clean, self._memories[key] = self._network.recall(part, sigma, part_news, self._memories.get(key))
            results.append(turned_back(clean, symmetry))
        return sum(results[1:], results[0]) / len(results)
