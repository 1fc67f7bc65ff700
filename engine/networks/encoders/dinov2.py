"""DINOv2 (Oquab et al., 2023) for inference, from its published safetensors. `transformers` is slow to import."""

import functools
from collections.abc import Sequence
from pathlib import Path

import safetensors
import torch
import torch.nn.functional as F
from torch import Tensor

WINDOW, PATCH = 256, 16
"""Image pixels along one side of a window, within which tokens attend, and of a token."""
HEAD_WIDTH = 64
WINDOWS_AT_ONCE = 4
"""On a CPU, whose cache holds about this many."""


class Dinov2:
    """The first `depth` blocks. Frozen, and so no module: nothing here is trained, copied or stored."""

    def __init__(self, path: Path, depth: int, place: torch.device, dtype: torch.dtype, patch: int = PATCH) -> None:
        self.patch, self.dtype = patch, dtype

        def ready(*tensors: Tensor) -> tuple[Tensor, ...]:
            return tuple(each.to(place, dtype, copy=True) for each in tensors)

        with (
            safetensors.safe_open(path, "pt") as stored,
            torch.inference_mode(False),
            torch.autocast("cpu", enabled=False),
        ):
            self.kernel, self.positions, self.class_token = ready(*_embedding(stored, patch))
            self.blocks = [[ready(*layer) for layer in _block(stored, index)] for index in range(depth)]

    def tokens(self, image: Tensor, after_blocks: Sequence[int]) -> list[Tensor]:
        """Normalised [batch, width, rows, columns] maps. Windows are counted from the image's top left corner."""
        side, patch = WINDOW // PATCH, self.patch
        count, _, height, width = image.shape
        image = F.pad(
            image[:, :3].to(self.dtype), (0, _shortfall(width, side * patch), 0, _shortfall(height, side * patch))
        )
        down, across = (length // (side * patch) for length in image.shape[2:])
        patches = image.reshape(count, 3, down, side, patch, across, side, patch).permute(0, 2, 5, 3, 6, 1, 4, 7)
        patches = patches.reshape(count * down * across, side * side, -1)
        with torch.no_grad(), torch.autocast(image.device.type, enabled=False):
            parts = patches.split(WINDOWS_AT_ONCE) if image.is_cpu and not torch.jit.is_tracing() else [patches]
            found = [torch.cat(each) for each in zip(*(self._run(part, after_blocks) for part in parts), strict=True)]
        maps = (each.view(count, down, across, side, side, -1).transpose(2, 3) for each in found)
        maps = (each.reshape(count, down * side, across * side, -1) for each in maps)
        return [
            each[:, : (height + patch - 1) // patch, : (width + patch - 1) // patch].permute(0, 3, 1, 2)
            for each in maps
        ]

    def _run(self, patches: Tensor, after_blocks: Sequence[int]) -> list[Tensor]:
        x = torch.cat([self.class_token.expand(patches.shape[0], -1, -1), patches @ self.kernel + self.positions], 1)
        found, normalised = [], _normalise(x)
        for number, (*qkv, out, expand, project) in enumerate(self.blocks, 1):
            query, key, value = (
                F.linear(normalised, *each).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2) for each in qkv
            )
            x = x + F.linear(_attend(query, key, value).transpose(1, 2).flatten(2), *out)
            x = x + F.linear(F.gelu(F.linear(_normalise(x), *expand)), *project)
            normalised = _normalise(x)
            if number in after_blocks:
                found.append(normalised[:, 1:])
        return found


@functools.lru_cache(maxsize=8)
def shared_dinov2(path: Path, depth: int, place: torch.device, dtype: torch.dtype) -> Dinov2:
    """One copy serves every model of a process."""
    return Dinov2(path, depth, place, dtype)


def _shortfall(length: int, unit: int) -> int:
    return (length + unit - 1) // unit * unit - length


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if query.is_cpu:  # where the fused kernel takes twice as long on so few tokens
        return (query @ key.mT).softmax(-1) @ value
    return F.scaled_dot_product_attention(query, key, value, scale=1)


def _normalise(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=1e-6)


def _embedding(stored: safetensors.safe_open, patch: int) -> tuple[Tensor, Tensor, Tensor]:
    kernel, bias, positions, class_token = (
        stored.get_tensor(f"embeddings.{name}").float()
        for name in (
            "patch_embeddings.projection.weight",
            "patch_embeddings.projection.bias",
            "position_embeddings",
            "cls_token",
        )
    )
    # Resizing a patch to DINOv2's 14 pixels is linear, so it goes into the kernel.
    resize = F.interpolate(torch.eye(patch)[None, None], (kernel.shape[-1], patch), mode="bicubic", antialias=True)
    kernel = (resize[0, 0].T @ kernel @ resize[0, 0]).flatten(1).T
    grid = positions[:, 1:].mT.unflatten(-1, (round(positions.shape[1] ** 0.5), -1))
    grid = F.interpolate(grid, (WINDOW // PATCH,) * 2, mode="bicubic")
    return kernel.contiguous(), grid.flatten(2).mT + bias, class_token + positions[:, :1]


def _block(stored: safetensors.safe_open, index: int) -> list[tuple[Tensor, Tensor]]:
    """Six linear layers, with the layer norms, the layer scales and attention's own scale folded in."""

    def get(name: str) -> Tensor:
        return stored.get_tensor(f"encoder.layer.{index}.{name}").float()

    def after_norm(norm: str, layer: str) -> tuple[Tensor, Tensor]:
        weight, bias = get(f"{layer}.weight"), get(f"{layer}.bias")
        return weight * get(f"{norm}.weight"), bias + weight @ get(f"{norm}.bias")

    def scaled(layer: str, scale: str) -> tuple[Tensor, Tensor]:
        factor = get(f"{scale}.lambda1")
        return get(f"{layer}.weight") * factor[:, None], get(f"{layer}.bias") * factor

    query, key, value = (after_norm("norm1", f"attention.attention.{name}") for name in ("query", "key", "value"))
    return [
        (query[0] / HEAD_WIDTH**0.5, query[1] / HEAD_WIDTH**0.5),
        key,
        value,
        scaled("attention.output.dense", "layer_scale1"),
        after_norm("norm2", "mlp.fc1"),
        scaled("mlp.fc2", "layer_scale2"),
    ]
