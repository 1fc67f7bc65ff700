"""The parts of a run that a score alone does not show: schedule, averaging, state, losses and calibration."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from scenes import QUICK, make_dataset, run

from engine.datasets.crops import Batch
from engine.datasets.folder import read_split
from engine.evaluation.validation import validate
from engine.jobs import train as train_job
from engine.models import file as model_file
from engine.models.card import ROAD_CLASSES, ModelCard
from engine.networks.output import Output
from engine.networks.registry import ARCHITECTURES, Architecture
from engine.networks.settings import NetworkSettings
from engine.runtimes.device import Device
from engine.tasks import losses
from engine.tasks.loss_weights import LossWeights
from engine.training import run as run_module
from engine.training.distributed import ProcessGroup
from engine.training.plan import Plan
from engine.training.start import start_from_model
from engine.training.trainer import Trainer


class Brightness(torch.nn.Module):
    """A road is whatever is bright."""

    def __init__(self, bands, outputs, settings):
        super().__init__()
        self.encoder, self.head = SimpleNamespace(frozen=None, alignment=32), torch.nn.Conv2d(bands, outputs, 2, 2)
        torch.nn.init.constant_(self.head.weight, 0.05)
        torch.nn.init.zeros_(self.head.bias)

    def forward(self, image):
        self.seen = image.detach()
        return Output(self.head(image))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "brightness", Architecture("brightness", "roads", NetworkSettings, Brightness))


def new_model():
    bands = ("red", "green", "blue")
    return model_file.build(ModelCard("brightness", {}, ROAD_CLASSES, bands, (1, 1), (100,) * 3, (50,) * 3))


def trainer(**choices):
    return Trainer(new_model(), Plan("brightness", [], **choices), ProcessGroup("cpu"))


def batch(seed=0):
    torch.manual_seed(seed)
    pixels = torch.rand(2, 3, 16, 16)
    return Batch(pixels, torch.ones(2, 1, 16, 16, dtype=torch.bool), F.one_hot((pixels[:, 0] > 0.5).long()).bool())


@pytest.mark.parametrize(
    ("schedule", "done", "share"),
    [("linear", 0.015, 0.5), ("linear", 0.515, 0.5), ("cosine", 0.7575, 0.1464), ("constant", 0.9, 1)],
)
def test_the_learning_rate_follows_its_schedule(schedule, done, share):
    fitting = trainer(schedule=schedule, learning_rate=0.01)
    fitting.step(batch(), done)
    # Adam's first step is as long as the learning rate.
    assert fitting.network.head.bias.abs().item() == pytest.approx(0.01 * share, rel=0.01)


def test_the_model_is_a_moving_average_of_the_weights():
    fitting, expected = trainer(learning_rate=0.1), 0.0
    for step in range(1, 6):
        fitting.step(batch(step), 0.5)
        expected += 20 / (step + 19) * (fitting.network.head.bias.item() - expected)
    assert fitting.average.head.bias.item() == pytest.approx(expected, rel=1e-4)
    assert expected != pytest.approx(fitting.network.head.bias.item(), rel=1e-3)


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_restored_trainer_takes_the_same_next_step(optimiser, tmp_path, monkeypatch):
    monkeypatch.setattr("engine.training.muon.MIN_SIDE", 1)
    first, second = trainer(optimiser=optimiser), trainer(optimiser=optimiser)
    for step in range(3):
        first.step(batch(step), 0.5)
    first.save_state(tmp_path / "state.safetensors", {"done": 0.5})
    assert second.load_state(tmp_path / "state.safetensors") == {"done": 0.5}
    for each in (first, second):
        each.step(batch(9), 0.5)
    assert second.steps == 4
    for part in ("network", "average"):
        torch.testing.assert_close(
            getattr(first, part).state_dict(), getattr(second, part).state_dict(), atol=0, rtol=0
        )


@pytest.mark.parametrize("augment", [0, 1])
def test_augmentation_changes_what_the_network_sees(augment):
    fitting, crops = trainer(augment=augment), batch()
    fitting.step(crops, 0.5)
    assert torch.allclose(fitting.network.seen, (crops.pixels * 255 - 100) / 50, atol=1e-3) == (augment == 0)


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_the_network_trains_in_the_devices_precision(precision):
    fitting, seen = trainer(), []
    fitting.device.precision = precision
    fitting.network.head.register_forward_hook(lambda *call: seen.append(call[-1].dtype))
    fitting.step(batch(), 0.5)
    assert seen == [precision]


def test_dice_by_hand():
    probability, truth = torch.tensor([[0.5, 0.25, 0.9], [0.3, 0.3, 0.3]]), torch.tensor([[1, 0, 0], [0, 0, 0]]).bool()
    known = torch.tensor([[1, 1, 0]] * 2).bool()
    assert losses.dice(probability, truth, known).item() == pytest.approx(1 - 2 * 0.5 / (0.75 + 1))


@pytest.mark.parametrize(("terms", "channels"), [(losses.road_terms, 1), (losses.landcover_terms, 2)])
def test_unlabelled_pixels_teach_nothing(terms, channels):
    allowed, logits = batch().allowed, torch.randn(2, channels, 8, 8, requires_grad=True)
    allowed[:, :, 8:] = True
    sum(terms(Output(logits), allowed, LossWeights()).values()).backward()
    assert logits.grad[..., :4].all() and not logits.grad[..., 4:].any()


def test_validation_calibrates_the_threshold_and_weighs_the_datasets(tmp_path):
    plain, inverse = (read_split(make_dataset(tmp_path / name), "val") for name in "ab")
    inverse = replace(inverse, scheme=replace(inverse.scheme, meanings={0: {"road"}, 255: {"field"}}))
    model = new_model()
    torch.nn.init.constant_(model.network.head.bias, -2)  # so that not even a stripe reaches even odds
    card, best = validate(model, [plain], [1], Device("cpu"))
    assert 0.1 < card.threshold < 0.3 and best > 0.9
    card, mixed = validate(model, [plain, inverse], [9, 1], Device("cpu"))
    on_each = [card.scores[name]["classes"]["road"]["iou"] for name in "ab"]
    assert mixed == pytest.approx(0.9 * on_each[0] + 0.1 * on_each[1]) and on_each[1] < 0.1


def test_added_bands_start_with_no_effect():
    parent = model_file.load(Path(__file__).parent / "format_1/roads.safetensors")
    card = replace(parent.card, bands=(*parent.card.bands, "band 4"), mean=(100,) * 4, std=(50,) * 4)
    model, image = model_file.build(card), torch.randn(1, 4, 64, 64)
    start_from_model(model, parent)
    torch.testing.assert_close(
        model.network.eval()(image).logits, parent.network(image[:, :3]).logits, atol=1e-3, rtol=0
    )


def train(out, *options):
    return run("train", "--model", "brightness", "--from", "scratch", "--out", out, *QUICK, *options).result


def test_the_seed_and_the_shares_decide_the_crops(tmp_path, monkeypatch):
    def crops(name, *options):
        seen = []
        monkeypatch.setattr(Trainer, "step", lambda self, crops, done: seen.append(crops) or step(self, crops, done))
        train(tmp_path / name, "--data", *folders, "--steps", 1, *options)
        return seen[0]

    folders, step = [make_dataset(tmp_path / "large"), make_dataset(tmp_path / "small", shape=(8, 40))], Trainer.step
    one, again, other = crops("a"), crops("b"), crops("c", "--seed", 1)
    assert one.pixels.equal(again.pixels) and not one.pixels.equal(other.pixels)
    filled = [crops(each, "--shares", *each.split()).valid.float().mean((1, 2, 3)) for each in ("1 1e-9", "1e-9 1")]
    assert filled[0].min() > 0.3 > filled[1].min()


def test_a_timed_run_uses_its_time_and_no_more(tmp_path, monkeypatch):
    def slow_step(self, crops, done):
        clock.now += 1
        return step(self, crops, done)

    clock, step = SimpleNamespace(now=0.0, monotonic=lambda: clock.now), Trainer.step
    monkeypatch.setattr(Trainer, "step", slow_step)
    for module in (run_module, train_job):
        monkeypatch.setattr(module, "time", clock)
    assert 28 <= train(tmp_path / "run", "--data", make_dataset(tmp_path / "data"), "--minutes", 0.5).steps <= 30
