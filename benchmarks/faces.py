"""What a model from `gsnr train` adds on its own kind of picture, for box ×4.

gsnr train TRAIN -o faces.safetensors --scale 4 --kernel box --minutes 10
python benchmarks/faces.py TEST faces.safetensors
"""

import sys
from pathlib import Path

import numpy as np
from cases import Case

import gsnr
from gsnr.cli.pictures import read_pictures

_TUNING_PICTURES = 8

truths = list(read_pictures(Path(sys.argv[1])).values())
operator, model = gsnr.Downsample(truths[0].shape, 4, "box"), gsnr.Model.load(sys.argv[2])
case = Case(operator, truths, [operator(x) for x in truths])
few = Case(operator, truths[:_TUNING_PICTURES], case.measurements[:_TUNING_PICTURES])

# The solver without the term is tuned on the scored pictures, which favours it.
candidates = [{"solver": "auto"}, {"solver": "auto", "strength": 0.015}, {"solver": "auto", "strength": 0.04}]
candidates += [
    {"solver": name, "strength": strength} for name in ("admm", "hqs") for strength in (0.02, 0.05)
]
plain = {"model": "none", "term": False}
best = candidates[np.argmax([few.psnr(few.restored(**plain, **options)) for options in candidates])]
for name, options in {
    "Gaussian-field mean": {"model": "none", "solver": "none"},
    f"best solver without the term, {best}": plain | best,
    "shipped predictor, term and solver": {},
    "trained predictor alone": {"model": model, "solver": "none"},
    "trained predictor, term and solver": {"model": model},
}.items():
    print(f"{case.psnr(case.restored(**options)):6.2f} dB  {name}", flush=True)
