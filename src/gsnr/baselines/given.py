"""What a rival starts from."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor, nn

from gsnr.denoisers.wrappers import on_any_picture
from gsnr.linalg.cg import QUICK
from gsnr.operators.base import Operator, Scene
from gsnr.training.losses import CONTRAST

_LEAST_DAMPING = 1e-4  # of ‖H‖², where H has weak directions


@dataclass(frozen=True, eq=False)
class Given:
    """Measurements of pictures in 0..1, laid out on their `scene`, which `operator` measures."""

    scene: Scene
    operator: Operator
    y: Tensor
    noise: float

    @staticmethod
    def seen_by(scene: Scene, noise: float) -> Operator:
        return scene.operator.at_noise(noise / CONTRAST)

    @classmethod
    def of(cls, operator: Operator, y: Tensor, noise: float) -> Given:
        scene = operator.scene()
        return cls(scene, cls.seen_by(scene, noise), scene.extend(y), noise)

    @cached_property
    def pinv(self) -> Tensor:
        """H⁺y, damped as the noise asks where H has weak directions, which would blow it up."""
        operator = self.operator
        if not operator.amplifies:
            return operator.inverse(self.y)
        damping = max((self.noise / CONTRAST) ** 2, _LEAST_DAMPING * operator.norm**2)
        # About a rough picture if there is one: about zero, a frame's edge would ring.
        rough = operator.sketch(self.y)
        if rough is None:
            return operator.inverse(self.y, damping, QUICK)
        return operator.nearest(rough, self.y, damping, QUICK)

    def through(self, network: nn.Module, x: Tensor) -> Tensor:
        return on_any_picture(network)(x, self.noise / self.operator.norm)

    def error(self, x: Tensor, truth: Tensor) -> Tensor:
        """x − truth on the frame, and zero on the margin, where the truth is unknown."""
        error = x.new_zeros(x.shape)
        error[..., self.scene.frame[0], self.scene.frame[1]] = self.scene.crop(x) - truth
        return error
