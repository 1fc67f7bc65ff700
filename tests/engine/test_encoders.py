import pytest
import torch

from engine.networks.depthwise import Depthwise


@pytest.mark.parametrize(("kernel", "stride"), [(5, 1), (5, 2), (3, 2)])
def test_depthwise_gradients_equal_torchs(kernel, stride):
    torch.manual_seed(0)
    layer, x = Depthwise(6, 6, kernel, stride, kernel // 2, groups=6, bias=False), torch.randn(2, 6, 7, 10)
    x.requires_grad_()
    ours, torchs = (
        torch.autograd.grad(layer.train(mode)(x).square().sum(), (x, layer.weight)) for mode in (True, False)
    )
    torch.testing.assert_close(ours, torchs, atol=1e-4, rtol=1e-4)
