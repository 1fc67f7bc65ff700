"""The papers' equations, against values worked out by hand or with NumPy and SciPy."""

import math

import numpy as np
import pytest
import torch
from scipy import special, stats
from scipy.spatial.distance import cdist

from engine.networks.branch import measures
from engine.networks.gib_rss.bottleneck import KEEP_PRIOR, FeatureBottleneck, LearnedMasks, adjacency_information
from engine.networks.gib_rss.graph_block import GraphBlock, Views
from engine.networks.gib_rss.graph_layers import make_layer, nearest, pass_messages
from engine.networks.gib_rss.settings import GibRssSettings
from engine.networks.hns_gnn.network import ElementAttention
from engine.networks.hns_gnn.structure_gnn import CoAttention, LatentGraph
from engine.networks.layers import upsample
from engine.networks.neighbourhoods import Neighbourhoods
from engine.tasks import losses
from engine.training.muon import orthogonalised


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def array(tensor):
    return tensor.detach().double().numpy()


def linear(layer, x):
    return x @ array(layer.weight).T + (0 if layer.bias is None else array(layer.bias))


def test_neighbours_are_the_nearest_by_cosine():
    nodes, keys = torch.randn(1, 20, 8), torch.randn(1, 30, 8)
    expected = np.sort(cdist(nodes[0], keys[0], "cosine").argsort(1)[:, :15])
    assert (nearest(nodes, keys, 15)[0].sort().values.numpy() == expected).all()


def test_gat_follows_eq_1_to_3():
    layer = make_layer(8, GibRssSettings(heads=2))
    nodes, keys, neighbours = torch.randn(1, 1, 8), torch.randn(1, 5, 8), torch.tensor([[[0, 3, 4]]])
    own, others = linear(layer.lin, array(nodes[0, 0])), linear(layer.lin, array(keys[0, [0, 3, 4]]))
    heads = []
    for head, part in enumerate((slice(0, 4), slice(4, 8))):
        scores = others[:, part] @ array(layer.att_src[0, head]) + own[part] @ array(layer.att_dst[0, head])
        heads.append(special.softmax(np.where(scores > 0, scores, 0.2 * scores)) @ others[:, part])
    expected = np.concatenate(heads) + linear(layer.res, array(nodes[0, 0]))
    assert array(pass_messages(layer, nodes, keys, neighbours)[0][0, 0]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("masked", [False, True])
def test_dense_gat_equals_torch_geometric(masked):
    dense, sparse = (make_layer(16, GibRssSettings(dense=each)) for each in (True, False))
    assert type(sparse).__module__.startswith("torch_geometric")
    torch.nn.init.normal_(dense.bias)
    sparse.load_state_dict(dense.state_dict())
    nodes, keys = torch.randn(3, 10, 16), torch.randn(3, 20, 16)
    graph = (nodes, keys, nearest(nodes, keys, 15), torch.rand(3, 10, 15).round() if masked else None)
    results = [pass_messages(layer, *graph) for layer in (dense, sparse)]
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)
    for updated, _ in results:
        updated.square().sum().backward()
    for name, parameter in dense.named_parameters():
        torch.testing.assert_close(parameter.grad, sparse.get_parameter(name).grad, atol=1e-3, rtol=1e-3)


def test_graph_block_follows_eq_4_and_5():
    block = GraphBlock(8, 32, GibRssSettings()).eval()
    for last in (block.project_out, block.feed_forward[2]):
        torch.nn.init.ones_(last.bn.weight)
    block.branch.gain.fill_(1)
    x = torch.randn(1, 8, 4, 4)

    def through(layer, rows):
        return rows @ array(layer.conv.weight[:, :, 0, 0]).T

    def leaky(rows):
        return np.maximum(rows, 0.2 * rows)

    rows = array(x[0].flatten(1).T)
    nodes = torch.tensor(through(block.project_in, rows)).float()[None]
    y = (
        through(block.project_out, leaky(array(block.graph_layer(nodes, nodes, nearest(nodes, nodes, 15))[0][0])))
        + rows
    )
    expected = through(block.feed_forward[2], leaky(through(block.feed_forward[0], y))) + y
    assert array(block(x)[0].flatten(1).T) == pytest.approx(expected, abs=1e-4)


def test_aib_is_the_kl_to_uniform():
    attention = torch.tensor([[0.5, 0.25, 0.25, 0.0], [0.25] * 4, [1, 0, 0, 0]])[:, None]
    assert adjacency_information(attention, torch.tensor([True, True, False])).item() == pytest.approx(
        0.5 * math.log(2) / 2
    )


def test_xib_is_the_log_ratio_to_the_mixture():
    bottleneck = FeatureBottleneck(4, 3)
    for parameter in (bottleneck.prior_log_std, bottleneck.prior_logits):
        torch.nn.init.normal_(parameter, std=0.3)
    sample, mean, std = torch.randn(6, 4), torch.randn(6, 4), torch.rand(6, 4) + 0.5
    parts = zip(
        array(bottleneck.prior_logits.softmax(0)),
        array(bottleneck.prior_mean),
        array(bottleneck.prior_log_std.exp()),
        strict=True,
    )
    mixture = sum(weight * stats.norm.pdf(sample, centre, spread).prod(1) for weight, centre, spread in parts)
    expected = (stats.norm.logpdf(sample, mean, std).sum(1) - np.log(mixture)).mean()
    assert bottleneck.information(sample, mean, std).mean().item() == pytest.approx(expected, rel=1e-4)


def test_masks_are_binary_and_only_in_their_view():
    masks = LearnedMasks(4)
    torch.nn.init.zeros_(masks.node.weight)
    torch.nn.init.constant_(masks.node.bias, -math.log(9))  # even odds
    mask, divergence = masks.of_nodes(torch.randn(2, 4, 40, 40), torch.tensor([True, False]))
    assert set(mask[0].unique().tolist()) == {0, 1}
    assert mask[0].mean().item() == pytest.approx(0.5, abs=0.05)
    assert mask[1].all()
    assert divergence.item() == pytest.approx(stats.entropy([0.5, 0.5], [KEEP_PRIOR, 1 - KEEP_PRIOR]), rel=1e-4)


def test_masks_may_differ_by_node_for_free():
    masks = LearnedMasks(1)
    torch.nn.init.ones_(masks.node.weight)
    torch.nn.init.zeros_(masks.node.bias)
    features = torch.tensor([30.0] * 9 + [-30.0]).view(1, 1, 1, 10)
    assert masks.of_nodes(features, torch.tensor([True]))[1].item() == pytest.approx(0, abs=1e-6)
    assert masks.measures["nodes_spread"].item() == pytest.approx(0.3)


def test_padding_adds_nothing_to_the_penalties(monkeypatch):
    block, x = GraphBlock(8, 32, GibRssSettings(node_view=False)), torch.randn(2, 8, 9, 9)
    assert Neighbourhoods(x, 32, 256).real(x).sum() == 2 * 81

    def penalties(padding):
        torch.manual_seed(0)
        monkeypatch.setattr(
            torch.nn.functional, "pad", lambda x, sides: pad(x, sides, value=padding * (x.shape[-1] > 1))
        )
        views = Views(torch.tensor([True, False]), torch.tensor([False, True]))
        block(x, views)
        return {name: value.item() for name, value in views.penalties.items()}

    pad = torch.nn.functional.pad
    assert penalties(0.0) == pytest.approx(penalties(5.0))


@pytest.mark.parametrize("size", [0.1, 8])
def test_a_graph_block_starts_at_a_fifth_of_its_trunk(size):
    block = GraphBlock(16, 32, GibRssSettings())
    block(torch.randn(4, 16, 8, 8) * size)
    assert measures(block)["branch.graph"] == pytest.approx(0.2, abs=0.01)


def test_co_attention_follows_eq_1():
    stream, inputs = CoAttention(3, 8), (torch.randn(1, 5, 3), torch.randn(1, 7, 3), torch.randn(1, 7, 8))
    query, key, value = (linear(layer, array(x[0])) for layer, x in zip(stream.children(), inputs, strict=True))
    expected = special.softmax(query @ key.T / math.sqrt(8), axis=1) @ value
    assert array(stream(*inputs)[0]) == pytest.approx(expected, abs=1e-5)


def test_latent_graph_follows_eq_2_and_3():
    stream, inputs = LatentGraph(3, 8, 4), (torch.randn(1, 5, 3), torch.randn(1, 7, 3), torch.randn(1, 7, 8))
    nodes, border, road = (array(x[0]) for x in inputs)
    projected = linear(stream.phi, border).T @ linear(stream.psi, road) / 7
    reasoned = (np.eye(4) - array(stream.adjacency)) @ projected @ array(stream.weight.weight).T
    expected = linear(stream.out, linear(stream.phi, nodes) @ reasoned)
    assert array(stream(*inputs)[0]) == pytest.approx(expected, abs=1e-5)


def test_element_attention_follows_eq_4():
    fusion, deep, shallow = ElementAttention(6, 4).eval(), torch.randn(1, 6, 2, 2), torch.randn(1, 4, 4, 4)
    alpha = fusion.gate(torch.cat([upsample(fusion.project(deep)), shallow], 1)).sigmoid()
    expected = fusion.project(upsample(deep) * alpha + upsample(deep))
    torch.testing.assert_close(fusion(deep, shallow), expected)


def test_balanced_bce_weighs_both_classes_alike():
    logits = torch.tensor([0.8, 0.1, 0.3, 0.4, 0.99]).logit()
    truth, known = torch.tensor([1, 0, 0, 0, 0]).bool(), torch.tensor([1, 1, 1, 1, 0]).bool()
    expected = -(math.log(0.8) + math.log(0.9 * 0.7 * 0.6) / 3) / 2
    assert losses.balanced_bce(logits, truth, known, 1).item() == pytest.approx(expected)


def test_border_consistency_follows_eq_6():
    road = torch.tensor([[1.0, 0, 0], [0, 0, 0], [0, 0, 0]])[None, None]
    border = torch.tensor([[0.75, 0, 0], [0, 0.25, 0], [0, 0, 0.625]])[None, None]
    # The gradient is (-1, -1) in the corner and nothing elsewhere. Two pixels are border in one map or the other.
    found = losses.border_consistency(road, border, torch.ones_like(road).bool())
    assert found.item() == pytest.approx((0.25 + 0.625) / 2, abs=1e-5)


def test_border_labels_stop_at_unknown_pixels():
    road, known = torch.tensor([[0, 0, 1, 1, 1, 1, 0]]).bool(), torch.tensor([[1, 1, 1, 1, 1, 1, 0]]).bool()
    assert losses.border_of(road, known).int().tolist() == [[0, 1, 1, 0, 0, 0, 0]]


def test_partial_labels_cost_the_log_of_their_summed_probability():
    probability = torch.tensor([[0.5, 0.3, 0.2]] * 3).T
    allowed = torch.tensor([[1, 0, 0], [0, 1, 1], [1, 1, 1]]).bool().T
    assert losses.partial_cross_entropy(probability, allowed).item() == pytest.approx(math.log(2))


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (9, 23), (16, 5)])
def test_every_node_reaches_a_crop_of_keys_around_it(shape):
    places = torch.stack(torch.meshgrid(*map(torch.arange, shape), indexing="ij"))[None].float()
    graphs = Neighbourhoods(places, 32, 256)
    nodes, keys = graphs.nodes(places), graphs.keys(graphs.pooled(places))
    assert torch.equal(graphs.to_map(nodes), places)
    assert keys.shape[1] == min(shape[0], 8) * min(shape[1], 8)
    for extreme, side in ((keys.amin(1, True), -1), (keys.amax(1, True), 1)):
        room = graphs.to_map(side * (extreme - nodes))
        to_edge = places if side < 0 else torch.tensor(shape)[:, None, None] - 1 - places
        assert (room >= to_edge.clamp_max(2)).all()


def test_a_cut_costs_more_than_the_same_doubt_spread_along_a_road():
    road = torch.zeros(1, 1, 16, 64, dtype=torch.bool)
    road[..., 2:7, :] = True
    sure = torch.where(road, 6.0, -6.0)
    cut, frayed = sure.clone(), sure.clone()
    cut[..., 28] = frayed[..., 2, 20:25] = -6
    whole, at_the_edge, across = (losses.weakest_links(each, road) for each in (sure, frayed, cut))
    assert whole == at_the_edge < 0.01 and across == pytest.approx(6 / 8, abs=0.01)


@pytest.mark.parametrize("shape", [(32, 90), (90, 32)])
def test_muon_evens_out_a_gradients_directions(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    found = left.T @ orthogonalised(left * torch.logspace(0, -2, 32) @ right) @ right.T
    assert found.diagonal().min() > 0.6 and (found - torch.eye(32)).abs().max() < 0.4
