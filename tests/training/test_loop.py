"""The training loop: checkpoints, resuming and its refusals."""

import numpy as np
import pytest
import torch
from torch import nn

import facesig as fs
from facesig.training import loop
from facesig.training.loop import CHECKPOINT, Schedule, fit

SCHEDULE = Schedule(epochs=4, batch_size=8, learning_rate=0.05)
INPUTS = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)


class Regression(nn.Module):
    def __init__(self):
        super().__init__()
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.net = nn.Sequential(
                nn.Linear(3, 16), nn.BatchNorm1d(16), nn.Dropout(0.1), nn.Linear(16, 1)
            )

    def forward(self, x):
        return (self.net(x).float() - x.sum(dim=1, keepdim=True)).square().mean()


def noisy(rows, chance):
    return (INPUTS[rows] + chance.normal(0, 0.1, (len(rows), 3)).astype(np.float32),)


def train(folder, *, stop=None, schedule=SCHEDULE, batches=noisy, device="cpu", **settings):
    model, steps = Regression(), []

    def progress(numbers, description):
        for number in numbers:
            yield number
            steps.append(number + 1)
            if steps[-1] == stop:
                raise KeyboardInterrupt

    folder.mkdir(exist_ok=True)
    how = {"folder": folder, "settings": settings, "device": device, "progress": progress}
    return fit(model, batches, len(INPUTS), schedule, **how), model.state_dict(), steps


@pytest.mark.parametrize(("seconds", "resumed_at"), [(1e9, 6), (-1, 8)])
def test_a_resumed_run_ends_with_the_bits_of_an_unbroken_one(
    tmp_path, monkeypatch, seconds, resumed_at
):
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", seconds)
    losses, weights, _ = train(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", stop=7)
    resumed_losses, resumed, steps = train(tmp_path / "broken")
    assert steps == list(range(resumed_at, 21))
    assert resumed_losses == losses
    assert losses[-1] < losses[0] / 2
    assert all(torch.equal(weights[name], resumed[name]) for name in weights)


@pytest.mark.parametrize("half", [None, torch.bfloat16, torch.float16])
def test_every_precision_learns_and_resumes(tmp_path, monkeypatch, half):
    monkeypatch.setattr(loop, "half_precision", lambda device: half)
    schedule = Schedule(epochs=8, batch_size=8, learning_rate=0.05)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, stop=11, schedule=schedule)
    losses, weights, _ = train(tmp_path, schedule=schedule)
    assert losses[-1] < losses[0] / 2
    assert weights["net.0.weight"].dtype == torch.float32


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_run_begun_on_the_cpu_ends_on_a_gpu(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, stop=7)
    losses, weights, _ = train(tmp_path, device="cuda")
    assert weights["net.0.weight"].is_cuda
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("room", [2, 1])
def test_a_batch_that_does_not_fit_gives_the_same_step_in_parts(tmp_path, monkeypatch, room):
    class Cramped(nn.Module):
        def __init__(self, room):
            super().__init__()
            self.room, self.weights = room, nn.Parameter(torch.zeros(3))

        def forward(self, x):
            if len(x) > self.room:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return (x @ self.weights - x.sum(dim=1)).square().mean()

    def run(room):
        (folder := tmp_path / str(room)).mkdir()
        return fit(Cramped(room), noisy, 40, SCHEDULE, folder=folder, settings={}, device="cpu")

    monkeypatch.setattr(loop, "half_precision", lambda device: None)
    if room == 1:
        with pytest.raises(fs.FacesigError, match="too little free memory"):
            run(room)
    else:
        np.testing.assert_allclose(run(room), run(8), rtol=1e-4)


@pytest.mark.parametrize(("owner", "name"), [(Regression, "to"), (torch.amp.GradScaler, "step")])
def test_no_memory_for_the_weights_or_the_optimiser_is_named(tmp_path, monkeypatch, owner, name):
    def full(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(owner, name, full)
    with pytest.raises(fs.FacesigError, match="too little free memory to train"):
        train(tmp_path)


def test_the_callers_random_state_is_left_alone(tmp_path):
    before = torch.get_rng_state()
    train(tmp_path)
    assert torch.equal(before, torch.get_rng_state())


def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path):
    train(tmp_path, photos="these")
    saved = (tmp_path / CHECKPOINT).read_bytes()
    with pytest.raises(ValueError, match=r"other photos \(these, not those\)"):
        train(tmp_path, photos="those")
    with pytest.raises(ValueError, match="other batch size"):
        train(tmp_path, photos="these", schedule=Schedule(4, 10, 0.05))
    assert (tmp_path / CHECKPOINT).read_bytes() == saved


@pytest.mark.parametrize("kept", [0, 10, 3000])
def test_a_damaged_checkpoint_is_named(tmp_path, kept):
    train(tmp_path)
    (tmp_path / CHECKPOINT).write_bytes((tmp_path / CHECKPOINT).read_bytes()[:kept])
    with pytest.raises(fs.FacesigError, match="not a whole checkpoint"):
        train(tmp_path)


def test_divergence_stops_the_run(tmp_path):
    with pytest.raises(fs.FacesigError, match="diverged at step 1"):
        train(tmp_path, batches=lambda rows, chance: (INPUTS[rows] * np.nan,))
