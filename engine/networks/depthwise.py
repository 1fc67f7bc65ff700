"""A depthwise convolution that trains quickly on a CPU.

oneDNN has no depthwise kernel for the weights' gradient at 5 x 5, or for the input's at a stride. Its general
ones took 40% of a training step.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight


class Depthwise(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        slow = self.kernel_size[0] == 5 or self.stride[0] > 1
        if slow and input.is_cpu and self.training and self.bias is None:
            return _Convolution.apply(input, self.weight.to(input.dtype), self.stride[0])
        return super().forward(input)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(x, weight)
        context.stride = stride
        return F.conv2d(x, weight, None, stride, weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (x, weight), stride = context.saved_tensors, context.stride
        channels, padding, (height, width) = len(weight), weight.shape[-1] // 2, x.shape[2:]
        spread = torch.zeros_like(x)
        spread[..., ::stride, ::stride] = gradient
        of_input = F.conv2d(spread, weight.flip(2, 3), None, 1, padding, groups=channels)
        # The kernel's gradient, from the 3 x 3 squares that cover it.
        padded, of_weight = F.pad(x, [padding] * 4), torch.empty_like(weight)
        for row in range(0, 2 * padding, 2):
            for column in range(0, 2 * padding, 2):
                shifted = padded[..., row : row + height + 2, column : column + width + 2]
                square = conv2d_weight(shifted, (channels, 1, 3, 3), spread, groups=channels)
                of_weight[..., row : row + 3, column : column + 3] = square
        return of_input, of_weight, None
