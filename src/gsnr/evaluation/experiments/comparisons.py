"""The papers' comparisons of methods: who is scored on what, the published figures, and the claims."""

from dataclasses import replace
from functools import partial

import torch

from gsnr.evaluation.experiments.claims import Claim, Comparison
from gsnr.evaluation.experiments.study import Column, Row
from gsnr.operators.base import Operator
from gsnr.operators.bayer import Bayer
from gsnr.operators.blur import Blur, Downsample
from gsnr.operators.matrix import Matrix

_BLOCK = 32


def _blur(shape: tuple[int, ...], error: float = 0.0) -> Operator:
    """A Gaussian of width 1 with this much error on each tap. The threshold leaves over 0.8 n unseen."""
    taps = (-torch.arange(-4.0, 5).square() / 2).softmax(0)
    psf = torch.outer(taps, taps) + error * torch.randn(9, 9, generator=torch.Generator().manual_seed(0))
    return Blur(shape, psf, "periodic", threshold=0.33)


def _block_sensing(shape: tuple[int, ...], ratio: float) -> Operator:
    """Random orthonormal rows on each block of each channel."""
    columns = torch.randn(_BLOCK**2, round(ratio * _BLOCK**2), generator=torch.Generator().manual_seed(0))
    return Matrix(torch.linalg.qr(columns).Q.T, shape, _BLOCK)


# The paper's figures are out of reach at the noise that it states, so these are nearly free of noise.
SR = Column(partial(Downsample, scale=4, kernel="box"), 128, options={"modes": 0.1, "steps": "pgd"})
BAYER = Column(partial(Bayer, pattern="RGGB"), 64, options={"modes": 0.5, "steps": "pgd"})
BLUR = Column(_blur, 64, 0.003, {"modes": 0.8, "steps": "pgd"})
SCENES_BLUR = replace(BLUR, source="scenes")
DOUBLING = Column(partial(Downsample, scale=2, kernel="box"), 32, source="scenes", target="cifar")
_DENOISERS = {"Lip-DnCNN": "lip-dncnn", "wavelet": "wavelet"}

_STRENGTH = {"strength": 0.002}
_GAMMA = {"gamma": 0.25}
_GAMMA_GRAPH = {"gamma_graph": 0.001}
_OWN = {"modes": None, "steps": None}  # what the column sets for the paper's solver


def _gsnr(graph: str, graph_term: bool = True, **options: object) -> Row:
    options |= {"method": "gsnr-paper", "graph": graph} | ({} if graph_term else {"gamma_graph": 0.0})
    return Row(options, _STRENGTH | _GAMMA | (_GAMMA_GRAPH if graph_term else {}))


PNP = Row({"method": "pnp-paper"}, _STRENGTH)
NPN = Row({"method": "npn"}, _STRENGTH | _GAMMA)
ADMM = Row({"method": "admm", **_OWN}, {"strength": 0.01})
_THREE = {"PnP": PNP, "NPN": NPN, "GSNR 8nn": _gsnr("8nn"), "our ADMM, no term": ADMM}
_OVER_PNP = Claim("GSNR beats PnP", "GSNR 8nn", ["PnP"])
_OVER_NPN = Claim("GSNR beats NPN", "GSNR 8nn", ["NPN"])
# The paper's PnP creeps from H⁺y by gradient steps, so ADMM from the field mean is scored beside it.
_OVER_ADMM = Claim("GSNR beats our ADMM", "GSNR 8nn", ["our ADMM, no term"])
_END_TO_END = {"DDN cascade": "ddn-cascade", "DDN independent": "ddn-independent", "DNSN": "dnsn"}
_END_TO_END |= {"unrolled FISTA": "unrolled"}

COMPARISONS = {
    "table1": Comparison(
        "Table 1: super-resolution and demosaicing",
        {"SR": SR, "Bayer": BAYER},
        {
            "PnP": PNP,
            "NPN": NPN,
            "NPN, learned S": Row({"method": "npn-joint"}, NPN.tune),
            **{label: Row({"method": method}) for label, method in _END_TO_END.items()},
            "GSNR 8nn": _gsnr("8nn"),
            "GSNR 4nn": _gsnr("4nn"),
            "our default, no predictor or term": Row({"method": "pnp", **_OWN}),
            "our default, trained alike": Row({"method": "gsnr-trained", **_OWN}),
        },
        [
            Claim("GSNR beats PnP", "GSNR 4nn", ["PnP"]),
            Claim("GSNR beats NPN", "GSNR 4nn", ["NPN"]),
            Claim("GSNR beats the end-to-end networks", "GSNR 4nn", list(_END_TO_END)),
        ],
        {
            "PnP": (27.37, 39.35),
            "NPN": (29.21, 39.77),
            "DDN cascade": (28.92, 37.83),
            "DDN independent": (28.81, 38.92),
            "DNSN": (26.52, 39.33),
            "unrolled FISTA": (28.97, 38.82),
            "GSNR 8nn": (29.38, 39.88),
            "GSNR 4nn": (29.42, 39.89),
        },
    ),
    "table2": Comparison(
        "Table 2: deblurring",
        {
            f"{data}, {label}": column.using(denoiser=denoiser)
            for data, column in (("scenes", SCENES_BLUR), ("main", BLUR))
            for label, denoiser in _DENOISERS.items()
        },
        _THREE | {"GSNR 8nn, no graph term": _gsnr("8nn", False)},
        [
            _OVER_PNP,
            _OVER_NPN,
            _OVER_ADMM,
            Claim("The graph term changes little", "GSNR 8nn", ["GSNR 8nn, no graph term"], 0.1),
        ],
        {"PnP": (31.58, 30.78, 35.26, 33.64), "NPN": (33.22, 33.17, 37.86, 37.68)}
        | dict.fromkeys(["GSNR 8nn", "GSNR 8nn, no graph term"], (33.60, 33.59, 38.18, 37.99)),
    ),
    "table4": Comparison(
        "Table 4: demosaicing, by graph and denoiser",
        {"Lip-DnCNN": BAYER.using(denoiser="lip-dncnn"), "strong denoiser": BAYER.using(denoiser="strong")},
        {"PnP": PNP, "NPN": NPN, "our ADMM, no term": ADMM}
        | {
            f"GSNR {graph}{'' if term else ', no graph term'}": _gsnr(graph, term)
            for graph in ("4nn", "8nn")
            for term in (False, True)
        },
        [_OVER_PNP, _OVER_NPN, _OVER_ADMM],
        {
            "PnP": (39.35, 27.91),
            "NPN": (39.77, 30.12),
            "GSNR 4nn, no graph term": (39.79, 30.14),
            "GSNR 4nn": (39.89, 30.13),
            "GSNR 8nn, no graph term": (39.77, 30.27),
            "GSNR 8nn": (39.88, 30.27),
        },
    ),
    "table7": Comparison(
        "Table 7: deblurring pictures of another kind than those trained on",
        {
            label: replace(SCENES_BLUR, target="other").using(denoiser=name)
            for label, name in _DENOISERS.items()
        },
        _THREE,
        [_OVER_PNP, _OVER_NPN, _OVER_ADMM],
        {"PnP": (31.23, 30.39), "NPN": (33.05, 32.90), "GSNR 8nn": (33.69, 33.65)},
    ),
    "modes": Comparison(
        "Figure 11: the number of modes",
        {"SR": SR},
        {"PnP": PNP} | {f"p = {share} n": _gsnr("4nn", modes=share) for share in (0.02, 0.1, 0.3, 0.9)},
        [
            Claim("More modes help up to 0.1 n", "p = 0.1 n", ["p = 0.02 n"]),
            Claim("Beyond that they add little", "p = 0.1 n", ["p = 0.3 n", "p = 0.9 n"], 0.1),
        ],
    ),
    "convergence": Comparison(
        "Figures 6, 12 and 13: quality after few steps",
        {
            f"{label}, {steps} steps": column.using(steps=steps)
            for label, column in (("SR", SR), ("Bayer", BAYER), ("blur", BLUR.using(denoiser="lip-dncnn")))
            for steps in (3, 12)
        },
        {"PnP": PNP, "NPN": NPN, "GSNR 8nn, no graph term": _gsnr("8nn", False), "GSNR 8nn": _gsnr("8nn")},
        [_OVER_PNP, Claim("The graph term speeds it up", "GSNR 8nn", ["GSNR 8nn, no graph term"])],
    ),
    "dip": Comparison(
        "Figure 21: Deep Image Prior",
        {"SR": SR.using(solver="dip", steps="dip")},
        {
            "DIP": Row({"method": "dip"}),
            "NPN": Row({"method": "npn"}, _GAMMA),
            "GSNR 4nn": Row({"method": "gsnr-paper", "gamma_graph": 0.001}, _GAMMA),
            "our default term": Row({"method": "gsnr-trained", "modes": None}),
        },
        [Claim("GSNR beats DIP", "GSNR 4nn", ["DIP"]), Claim("GSNR beats NPN", "GSNR 4nn", ["NPN"])],
    ),
    "diffusion": Comparison(
        "Figures 5 and 17: diffusion solvers, box x2",
        {
            name: DOUBLING.using(solver=name.lower(), steps=name.lower())
            for name in ("DPS", "DiffPIR", "MPGD")
        },
        {
            "pseudo-inverse": Row({"method": "pinv"}),
            "no term": Row({"method": "pnp"}),
            "our default term": Row({"method": "gsnr-trained"}),
            "its predictor alone": Row({"method": "gsnr-trained", "solver": "none"}),
        },
        [Claim("The term helps", "our default term", ["no term"])],
    ),
    "sar": Comparison(
        "Figure 19: super-resolution of radar pictures",
        {"SR": replace(SR, source="scenes", target="sar", channels=1)},
        {"PnP": PNP, "NPN": NPN, "GSNR 4nn": Row({"method": "gsnr-paper", "gamma_graph": 0.001}, NPN.tune)},
        [Claim("GSNR beats PnP", "GSNR 4nn", ["PnP"]), Claim("GSNR beats NPN", "GSNR 4nn", ["NPN"])],
    ),
    "inexact": Comparison(
        "Figure 24: deblurring with a wrong kernel",
        {
            label: replace(BLUR, true_instrument=true).using(denoiser="lip-dncnn")
            for label, true in (("wrong kernel", partial(_blur, error=0.005)), ("right kernel", None))
        },
        _THREE,
        [_OVER_PNP, _OVER_ADMM],
    ),
    "slides": Comparison(
        "The slides' table: compressed sensing",
        {f"{ratio:.0%}": Column(partial(_block_sensing, ratio=ratio), 128) for ratio in (0.1, 0.2, 0.3)},
        {
            "TV": Row({"method": "tv", "steps": "pgd"}, {"strength": 0.02}),
            # The generator starts from nothing, and the others from the shipped weights, so it trains longer.
            **{
                name: Row({"method": name.lower(), "steps": "search"}, {"step": 0.1}, 3.0)
                for name in ("CSGM", "PULSE", "ILO")
            },
            # RED's steps are half as long as PnP's, so it takes twice as many.
            "RED (denoising)": Row({"method": "red", "denoiser": "trained", "steps": "red"}, _STRENGTH, 0.2),
            "PnP (denoising)": Row({"method": "pgd", "denoiser": "trained", "steps": "pgd"}, _STRENGTH, 0.2),
            "PnP (AR)": Row({"method": "ar"}, {"strength": 0.02}, 0.2),
        },
        [
            Claim("AR beats a Gaussian denoiser", "PnP (AR)", ["PnP (denoising)"]),
            Claim("RED nearly equals PnP", "RED (denoising)", ["PnP (denoising)"], 0.3),
            Claim("PnP with AR beats PULSE and ILO", "PnP (AR)", ["PULSE", "ILO"]),
        ],
        {
            "TV": (32.13, 35.24, 37.41),
            "PULSE": (27.45, 29.98, 33.06),
            "ILO": (36.15, 40.98, 43.46),
            "RED (denoising)": (35.46, 41.59, 45.65),
            "PnP (denoising)": (35.61, 41.51, 45.71),
            "PnP (AR)": (39.19, 44.20, 48.66),
        },
    ),
}
