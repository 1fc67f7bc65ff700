from dataclasses import asdict

import pytest
import torch
from scenes import shipped
from torch.utils.flop_counter import FlopCounterMode

from engine.models import file as model_file
from engine.networks.gib_rss.network import GibRss
from engine.networks.gib_rss.settings import GibRssSettings
from engine.networks.hns_gnn.network import HnsGnn
from engine.networks.hns_gnn.settings import HnsGnnSettings
from engine.runtimes.device import Device
from engine.runtimes.torch_runtime import TorchRuntime
from engine.tasks.loss_weights import LossWeights
from engine.tasks.losses import landcover_terms, road_terms

VARIANTS = [
    *(GibRssSettings(graph_layer=name) for name in ("gat", "edgeconv", "gin", "graphsage", "none")),
    GibRssSettings(width=0.5, finest_graph=4),
    GibRssSettings(dense=False, neighbours=3, heads=2),
    GibRssSettings(node_view=False, edge_view=False, bottleneck=False),
    *(HnsGnnSettings(levels=levels) for levels in range(4)),
    HnsGnnSettings(latent_stream=False),
]


def terms_of(settings):
    torch.manual_seed(0)
    roads = isinstance(settings, HnsGnnSettings)
    network = HnsGnn(4, 1, settings) if roads else GibRss(4, 3, settings)
    # As after some training: some residual branches start at zero, and would pass no gradient.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(module.weight)
    output = network(torch.randn(2, 4, 64, 96))
    assert output.logits.shape == (2, 1 if roads else 3, 32, 48)
    allowed = torch.nn.functional.one_hot(torch.randint(2 if roads else 3, (2, 64, 96))).bool()
    return network, (road_terms if roads else landcover_terms)(output, allowed, LossWeights())


def reached(network, term):
    names, parameters = zip(*network.named_parameters(), strict=True)
    gradients = torch.autograd.grad(term, parameters, retain_graph=True, allow_unused=True)
    return {name for name, gradient in zip(names, gradients, strict=True) if gradient is not None and gradient.any()}


@pytest.mark.parametrize("settings", VARIANTS, ids=lambda each: "-".join(map(str, asdict(each).values())))
def test_every_variant_trains_and_predicts_repeatably(settings):
    network, terms = terms_of(settings)
    total = sum(terms.values())
    assert total.isfinite()
    assert "encoder.stem.conv.weight" in reached(network, total)
    image = torch.randn(1, 4, 32, 288)
    with torch.no_grad():
        assert torch.equal(network.eval()(image).logits, network(image).logits)


def test_gib_rss_terms_reach_their_parameters():
    network, terms = terms_of(GibRssSettings())
    found = {name: reached(network, term) for name, term in terms.items()}
    for block in ("graphs.down16", "graphs.down32", "graphs.up16"):
        attention = {f"{block}.graph_layer.{name}" for name in ("lin.weight", "att_src", "att_dst")}
        masks = {f"{block}.masks.{name}.weight" for name in ("node", "edge_source", "edge_target")}
        prior = {f"{block}.bottleneck.prior_{name}" for name in ("mean", "log_std", "logits")}
        assert attention <= found["aib"]
        assert attention | prior | {f"{block}.bottleneck.spread.weight"} <= found["xib"]
        assert attention | masks <= found["cross_entropy"]
        assert masks <= found["masks"]
        assert not prior & found["cross_entropy"]
    assert "head.conv.weight" not in found["aib"] | found["xib"]
    assert set().union(*found.values()) == dict(network.named_parameters()).keys()


def test_hns_gnn_terms_reach_their_parameters():
    network, terms = terms_of(HnsGnnSettings())
    found = {name: reached(network, term) for name, term in terms.items()}
    for level in ("levels.0", "levels.1", "levels.2"):
        parts = (
            "gnn.streams.0.query.weight",
            "gnn.streams.1.adjacency",
            "attention.gate.weight",
            "border.features.conv.weight",
        )
        assert {f"{level}.{part}" for part in parts} <= found["road"]
        assert f"{level}.border.head.conv.weight" in (found["border"] & found["consistency"]) - found["road"]
    assert "head.conv.weight" in found["consistency"] - found["border"]
    assert set().union(*found.values()) == dict(network.named_parameters()).keys()


@pytest.mark.parametrize("task", ["landcover", "roads"])
def test_shipped_models_are_within_budget_and_unchanged_by_folding(task):
    path = shipped(task)
    model, image = model_file.load(path), torch.randn(1, 3, 512, 512)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        logits = model.network(image).logits
    assert counter.get_total_flops() / 2 / 512**2 < 12_000
    assert path.stat().st_size < 10e6
    torch.testing.assert_close(TorchRuntime(model, Device("cpu")).network(image).logits, logits, atol=1e-2, rtol=1e-3)
