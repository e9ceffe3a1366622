import pytest
import torch

from gsnr.training.optimiser import Muon


@pytest.mark.parametrize("shape", [(8, 40), (40, 8), (16, 16)])
def test_it_steps_as_torchs_muon_and_takes_up_its_state(shape):
    generator = torch.Generator().manual_seed(0)
    theirs = 10 * torch.randn(shape, generator=generator)
    oracle = torch.optim.Muon([theirs], 0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        theirs.grad = torch.randn(shape, generator=generator)
        oracle.step()

    start, ours = theirs.clone(), theirs.clone()
    muon = Muon([ours])
    muon.param_groups[0]["lr"] = 0.1
    muon.state[ours] = {name: value.clone() for name, value in oracle.state[theirs].items()}
    for _ in range(4):
        ours.grad = theirs.grad = torch.randn(shape, generator=generator)
        oracle.step()
        muon.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
