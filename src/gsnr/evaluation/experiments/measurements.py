"""The paper's experiments that score no restoration: the cost of the modes, and their coverage."""

import time
from functools import partial
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from gsnr.diagnostics.coverage import coverage as covered, empirical_variances
from gsnr.diagnostics.predictability import r_squared
from gsnr.evaluation.experiments.claims import verdict
from gsnr.evaluation.experiments.comparisons import SR
from gsnr.evaluation.experiments.pictures import square
from gsnr.evaluation.experiments.study import Column, Findings, Study
from gsnr.evaluation.methods import Method
from gsnr.evaluation.table import Table
from gsnr.modes.select import null_modes
from gsnr.modes.spectrum import Spectrum
from gsnr.operators.hadamard import Hadamard
from gsnr.restoration.restorer import Restorer
from gsnr.restoration.settings import Options, Progress, silent

_PUBLISHED_COST = {128: (102, 0.68, 1.09), 256: (1315, 10.88, 1.42), 512: (22310, 174.09, 1.96)}
_SENSING = Column(partial(Hadamard, ratio=0.1, order="sylvester"), 32, source="scenes", target="cifar")
_SHARES = (0.02, 0.05, 0.1, 0.3, 0.6)


class _TensorMemory(TorchFunctionMode):
    """The most bytes in new tensors at once. The process's peak may be an earlier experiment's."""

    def __init__(self) -> None:
        super().__init__()
        self.peak, self._alive = 0, WeakSet[torch.UntypedStorage]()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        parts = result if isinstance(result, tuple) else (result,)
        self._alive.update(part.untyped_storage() for part in parts if isinstance(part, torch.Tensor))
        self.peak = max(self.peak, sum(storage.nbytes() for storage in self._alive))
        return result


def cost(study: Study, progress: Progress = silent) -> Findings:
    rows, steps = [], study.size.steps["timed"]
    for number, side in enumerate(study.size.timed_sides, 1):
        operator = SR.instrument((3, side, side))
        began = time.process_time()
        null_modes(operator, "4nn", 0.1)
        offline = time.process_time() - began
        with _TensorMemory() as memory:
            null_modes(SR.instrument(operator.shape), "4nn", 0.1)

        options: Options = {
            "solver": "pgd",
            "denoiser": "wavelet",
            "graph": "4nn",
            "modes": 0.1,
            "penalty": "null",
        }
        restorer = Restorer(
            operator, **options | {"noise": 0.0, "model": "none", "steps": steps, "device": "cpu"}
        )
        setup = restorer.prepare(operator(square(study.part(SR, "test")[0], side)))
        assert setup.solver is not None
        ticks = [time.process_time() for _ in setup.solver(setup.problem, setup.start)]
        each = 1000 * float(np.diff(ticks).mean())
        published = _PUBLISHED_COST.get(side, (None,) * 3)
        rows.append((side, offline, published[0], memory.peak / 2**30, published[1], each, published[2]))
        progress(number / len(study.size.timed_sides))
    columns = {"side": "d", "modes, s": ".2f", "modes, s (paper)": "d", "GiB": ".3f", "GiB (paper)": ".2f"}
    columns |= {"PnP step, ms": ".1f", "PnP step, ms (paper)": ".2f"}
    note = (
        "Box x4 in colour, p = 0.1 n, wavelet PnP. CPU time over all threads, and the peak memory in tensors."
    )
    return Findings("Table 6: computational cost", {"results": Table(columns, rows, note)})


def coverage(study: Study, progress: Progress = silent) -> Findings:
    """One network predicts all the null modes, so that only the basis differs between the columns."""
    operator, pictures = study.operator(_SENSING), study.part(_SENSING, "survey")
    predict = Method("dnsn").trained(study.training(_SENSING), operator, 0.0).on(operator, 0.0, 1.0)
    predictions = torch.stack([predict(y) for y in operator(pictures)])
    counts, centre, found = np.round(np.array(_SHARES) * operator.space.size), pictures.mean(0), {}
    for label, graph in (("8nn", "8nn"), ("NPN", "identity")):
        spectrum = Spectrum(operator, graph)
        found[f"coverage, {label}"] = covered(
            spectrum, empirical_variances(spectrum, pictures, centre), counts
        )
        found[f"R², {label}"] = r_squared(spectrum, pictures, predictions, counts, centre)[1]
        progress(len(found) / 4)
    claims = []
    for words, name in (("Smooth modes cover more", "coverage"), ("Smooth modes are more predictable", "R²")):
        leads = (found[f"{name}, 8nn"] - found[f"{name}, NPN"]).tolist()
        claims += [(words, *case, verdict(case[1], 0.01)) for case in zip(_SHARES, leads, strict=True)]
    names = sorted(found, key=str.casefold)
    rows = list(zip(_SHARES, *(found[name].tolist() for name in names), strict=True))
    note = f"{len(pictures)} pictures, 10% of the Hadamard rows; R² is centred. {study.caption([_SENSING])}"
    tables = {
        "results": Table({"p / n": "g"} | dict.fromkeys(names, ".3f"), rows, note),
        "claims": Table({"claim": "", "p / n": "g", "lead": "+.3f", "verdict": ""}, claims),
    }
    return Findings("Figure 4: coverage and predictability in compressed sensing", tables)
