import pytest
import torch

from engine.networks.depthwise import Depthwise
from engine.networks.encoders.dinov2 import Dinov2
from engine.networks.encoders.hybrid import HybridEncoder


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """transformers' own DINOv2, small and random, and its weights under the published names."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("dinov2")
    model = Dinov2Model(Dinov2Config(hidden_size=384, num_hidden_layers=8, num_attention_heads=6, image_size=518))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * (0.2 if parameter.ndim == 1 else 0.01))
    model.eval().save_pretrained(folder)
    return model, folder / "model.safetensors"


def test_dinov2_equals_transformers(published):
    model, path = published
    image = torch.randn(1, 3, 224, 224)
    with torch.no_grad():
        hidden = model(image, output_hidden_states=True).hidden_states
    ours = Dinov2(path, 3, torch.device("cpu"), torch.float32, patch=14).tokens(image, (1, 3))
    for tokens, block in zip(ours, (1, 3), strict=True):
        expected = torch.nn.functional.layer_norm(hidden[block][:, 1:], (384,), eps=1e-6)
        torch.testing.assert_close(tokens.flatten(2).mT, expected, atol=2e-3, rtol=1e-3)


def test_a_window_has_the_same_tokens_in_any_image(published):
    dinov2, image = Dinov2(published[1], 1, torch.device("cpu"), torch.float32), torch.randn(1, 3, 288, 544)
    (whole,), (part,) = dinov2.tokens(image, (1,)), dinov2.tokens(image[..., 256:, 256:512], (1,))
    assert whole.shape == (1, 384, 18, 34)
    torch.testing.assert_close(whole[..., 16:, 16:32], part, atol=1e-4, rtol=1e-4)


def test_dinov2_shapes_the_features_and_is_not_stored(published):
    encoder, image = HybridEncoder(3, 0.25), torch.randn(2, 3, 64, 64)
    encoder.load_frozen(published[1])
    sum(each.square().sum() for each in encoder(image).stages).backward()
    assert encoder.adapter[0].conv.weight.grad.any()
    assert sum(each.numel() for each in encoder.state_dict().values()) < 400_000


@pytest.mark.parametrize(("kernel", "stride"), [(5, 1), (5, 2), (3, 2)])
def test_depthwise_gradients_equal_torchs(kernel, stride):
    torch.manual_seed(0)
    layer, x = Depthwise(6, 6, kernel, stride, kernel // 2, groups=6, bias=False), torch.randn(2, 6, 7, 10)
    x.requires_grad_()
    ours, torchs = (
        torch.autograd.grad(layer.train(mode)(x).square().sum(), (x, layer.weight)) for mode in (True, False)
    )
    torch.testing.assert_close(ours, torchs, atol=1e-4, rtol=1e-4)
