import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from torch import nn

from usutils.data.weights import load_weights, save_weights
from usutils.reconstruction import ComplexConv2d, complex_mse
from usutils.training import History, Recipe, TrainingDiverged, rows_of, train

RECIPE = Recipe(steps=24, batch_size=4, rate=0.02, validate_every=5, warmup=2, optimizer="soap")


def run(recipe=RECIPE, *, hook=lambda step, batch: batch, **options):
    """Fit one complex convolution to another. `hook` sees every batch on its way in."""
    torch.manual_seed(0)
    model, teacher = ComplexConv2d(2, 3, (3, 3)), ComplexConv2d(2, 3, (3, 3))
    x = torch.randn(20, 2, 6, 5, dtype=torch.complex64)
    y = teacher(x).detach()
    steps = iter(range(10**6))

    def draw(rng, size):
        return hook(next(steps), rows_of(x, y)(rng, size))

    options = {"validation": [(x[:4], y[:4])], "device": "cpu", **options}
    return model, train(model, draw, complex_mse, recipe, **options)


def interrupt_at(when):
    def hook(step, batch):
        if step == when:
            raise KeyboardInterrupt
        return batch

    return hook


@pytest.mark.parametrize("optimizer", ["adam", "soap"])
def test_training_fits(optimizer):
    _, history = run(replace(RECIPE, steps=150, rate=0.05, optimizer=optimizer))
    assert history.validation_losses[-1] < 0.01 * history.losses[0]


@pytest.mark.parametrize("when", [3, 5, 12, 23])
@pytest.mark.parametrize(
    "recipe", [replace(RECIPE, relative=True), replace(RECIPE, optimizer="adam", halve_after=1)]
)
def test_a_resumed_run_ends_exactly_where_an_unbroken_one_does(tmp_path, recipe, when):
    unbroken, expected = run(recipe)
    with pytest.raises(KeyboardInterrupt):
        run(recipe, checkpoint=tmp_path / "run", hook=interrupt_at(when))
    left = recipe.steps - when // 5 * 5
    resumed, history = run(recipe, checkpoint=tmp_path / "run", hook=interrupt_at(left))
    assert torch.equal(resumed.weight, unbroken.weight)
    assert history.losses == expected.losses


def test_a_model_with_dropout_resumes_exactly_and_leaves_the_random_stream_alone(tmp_path):
    x = torch.linspace(-1, 1, 40).reshape(10, 4)

    def fit(stream, stop=None, **options):
        torch.manual_seed(0)
        model, steps = nn.Sequential(nn.Dropout(), nn.Linear(4, 4)), iter(range(100))
        before = torch.manual_seed(stream).get_state()

        def draw(rng, size):
            return interrupt_at(stop)(next(steps), rows_of(x, x)(rng, size))

        history = train(model, draw, nn.MSELoss(), RECIPE, validation=[(x, x)], **options)
        assert torch.equal(torch.get_rng_state(), before)
        return history.losses

    with pytest.raises(KeyboardInterrupt):
        fit(1, stop=7, checkpoint=tmp_path / "run", device="cpu")
    assert fit(2, checkpoint=tmp_path / "run", device="cpu") == fit(3, device="cpu")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_run_killed_while_writing_its_checkpoint_resumes(tmp_path):
    killed = subprocess.run([sys.executable, __file__, "die", tmp_path / "run"], timeout=120)
    assert killed.returncode == -signal.SIGKILL
    assert load_weights(tmp_path / "run")[1]["history"]["validation_steps"] == [5, 10]
    torch.testing.assert_close(run(checkpoint=tmp_path / "run")[0].weight, run()[0].weight)


def test_two_processes_give_one_process_s_gradients(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*torchrun, *address, __file__, "share", tmp_path], check=True, timeout=120)
    model, history = run(replace(RECIPE, optimizer="adam"))
    for rank in "01":
        tensors, about = load_weights(tmp_path / rank)
        torch.testing.assert_close(tensors["gradient"], model.weight.grad)
        torch.testing.assert_close(tensors["weight"], model.weight)
        assert about["losses"] == pytest.approx(history.losses, rel=1e-4)


@pytest.mark.parametrize("poison", [float("nan"), 1e6])
def test_a_diverged_run_stops_and_keeps_its_last_good_checkpoint(tmp_path, poison):
    def hook(step, batch):
        return (batch[0] * poison, batch[1]) if step == 12 else batch

    with pytest.raises(TrainingDiverged, match="at step 13.*still holds step 10"):
        run(checkpoint=tmp_path / "run", hook=hook)
    assert torch.equal(run(checkpoint=tmp_path / "run")[0].weight, run()[0].weight)


def test_another_run_s_checkpoint_is_refused_and_left_alone(tmp_path):
    run(checkpoint=tmp_path / "run", about={"data": "a"})
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(ValueError, match=r"other settings \(rate, data\)"):
        run(replace(RECIPE, rate=1.0), checkpoint=tmp_path / "run", about={"data": "b"})
    assert (tmp_path / "run").read_bytes() == before


@pytest.mark.parametrize("at_once", [1, 3])
def test_a_batch_in_parts_takes_the_same_steps_and_resumes_any_run(tmp_path, at_once):
    recipe = replace(RECIPE, optimizer="adam")
    whole, expected = run(recipe)
    with pytest.raises(KeyboardInterrupt):
        run(recipe, checkpoint=tmp_path / "run", hook=interrupt_at(7))
    parts, history = run(replace(recipe, at_once=at_once), checkpoint=tmp_path / "run")
    torch.testing.assert_close(parts.weight, whole.weight)
    assert history.losses == pytest.approx(expected.losses, rel=1e-4)


def test_a_second_run_cannot_take_the_checkpoint_of_one_that_has_written_nothing_yet(tmp_path):
    def hook(step, batch):
        if step == 0:
            with pytest.raises(FileExistsError, match="another run"):
                run(replace(RECIPE, seed=1), checkpoint=tmp_path / "run")
        return batch

    run(checkpoint=tmp_path / "run", hook=hook)
    assert load_weights(tmp_path / "run")[1]["settings"]["seed"] == 0


def test_the_best_weights_are_kept_and_patience_ends_the_run():
    x = torch.ones(8, 1)
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    recipe = Recipe(steps=1000, rate=0.1, validate_every=1, halve_after=2, stop_after=4)
    history = train(model, rows_of(x, 10 * x), nn.MSELoss(), recipe, validation=[(x, 0.3 * x)])
    assert len(history.losses) == 3 + 4  # Adam moves by 0.1 a step, and passes 0.3 at the third
    assert model.weight.item() == pytest.approx(0.3, abs=0.01)


def test_the_rate_halves_after_each_wait():
    recipe = Recipe(steps=99, halve_after=2)
    scores = [5, 4, 4, 4, 3, 6, 6, 6, 6]
    factors = [recipe.rate_factor(History(validation_losses=scores[:n])) for n in range(1, 10)]
    assert factors == [1, 1, 1, 1 / 2, 1 / 2, 1 / 2, 1 / 4, 1 / 4, 1 / 8]


def test_bad_settings_name_their_cause():
    with pytest.raises(ValueError, match="steps must be positive"):
        Recipe(steps=0)
    with pytest.raises(ValueError, match="need validation"):
        run(checkpoint="unused", validation=())


if __name__ == "__main__":  # the other processes of the tests above
    task, target = sys.argv[1:]
    if task == "die":
        writes = iter([False, False, True])
        os.fsync = lambda file: next(writes) and os.kill(os.getpid(), signal.SIGKILL)
        run(checkpoint=target)
    else:
        model, history = run(replace(RECIPE, optimizer="adam"), checkpoint=f"{target}/run")
        tensors = {"weight": model.weight, "gradient": model.weight.grad}
        save_weights(f"{target}/{os.environ['RANK']}", tensors, model="", losses=history.losses)
