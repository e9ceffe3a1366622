from . import diagnostics as diagnostics, files as files, report as report, solvers as solvers
from .denoisers.classic import TV as TV, Wavelet as Wavelet
from .denoisers.wrappers import Equivariant as Equivariant, Scaled as Scaled
from .diagnostics.analysis import analyze as analyze
from .diagnostics.scores import psnr as psnr, ssim as ssim
from .errors import (
    ConvergenceError as ConvergenceError,
    GsnrError as GsnrError,
    InputError as InputError,
    TooLargeError as TooLargeError,
)
from .evaluation.compare import evaluate as evaluate
from .evaluation.training import Training as Training
from .graphs.explicit import Laplacian as Laplacian
from .graphs.grid import Colour as Colour, Grid as Grid, Identity as Identity, Plate as Plate
from .linalg.optics import widefield_psf as widefield_psf
from .models.model import Model as Model
from .modes.select import null_modes as null_modes
from .objective.fidelity import Fidelity as Fidelity
from .objective.penalty import Penalty as Penalty
from .objective.problem import Problem as Problem
from .operators.algebra import Stack as Stack
from .operators.axis import find_centre as find_centre
from .operators.base import Operator as Operator, Structure as Structure
from .operators.bayer import Bayer as Bayer
from .operators.blur import Blur as Blur, Blurred as Blurred, Downsample as Downsample
from .operators.channelwise import ByChannel as ByChannel
from .operators.checks import dot_test as dot_test
from .operators.coils import Coils as Coils
from .operators.diagonal import Denoising as Denoising, Diagonal as Diagonal, Mask as Mask
from .operators.foreign import Function as Function, as_operator as as_operator
from .operators.hadamard import Hadamard as Hadamard
from .operators.kspace import KSpace as KSpace
from .operators.matrix import Matrix as Matrix
from .operators.radon import Radon as Radon
from .operators.trajectory import Trajectory as Trajectory
from .restoration.export import to_deepinv as to_deepinv
from .restoration.psf import estimate_psf as estimate_psf
from .restoration.restorer import Restorer as Restorer, restore as restore
from .restoration.result import Result as Result
from .restoration.settings import Settings as Settings
from .restoration.simulation import simulate as simulate
from .sensors.sensor import Sensor as Sensor
from .space import Space as Space
from .training.learned_graph import learn_graph as learn_graph
from .training.trainer import train as train

__version__: str
