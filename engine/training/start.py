"""The weights that a run starts from."""

import re

import safetensors.torch
import torch
from torch import Tensor

from engine.errors import Refusal
from engine.models.card import name_key
from engine.models.file import Model

IMAGENET_MODEL = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
FIRST_LAYER = "encoder.stem.conv.weight"


def start_from_imagenet(model: Model) -> None:
    from huggingface_hub import hf_hub_download  # only this start needs it

    try:
        tensors = safetensors.torch.load_file(hf_hub_download(IMAGENET_MODEL, "model.safetensors"))
    except Exception as error:
        raise Refusal(
            f"Cannot download the ImageNet weights ({IMAGENET_MODEL}) from huggingface.co. "
            "Connect to the internet, or use --from shipped or --from scratch."
        ) from error
    renames = {r"^conv_stem": "encoder.stem.conv", r"^bn1": "encoder.stem.bn", r"^blocks": "encoder.stages",
               r"\.bn1\.": ".bn."}  # fmt: skip
    for pattern, replacement in renames.items():
        tensors = {re.sub(pattern, replacement, name): tensor for name, tensor in tensors.items()}
    _load_what_fits(model, tensors)


def start_from_model(model: Model, parent: Model) -> None:
    """Take the parent's weights. Classes that both have, by name, keep their part of the head."""
    tensors = dict(parent.network.state_dict())
    if parent.card.architecture != model.card.architecture:
        tensors = {name: tensor for name, tensor in tensors.items() if name.startswith("encoder.")}
    elif model.card.task == "landcover":
        inherited = {name_key(each.name): index for index, each in enumerate(parent.card.classes)}
        for name in ("head.conv.weight", "head.conv.bias"):
            head = model.network.state_dict()[name].clone()
            old = tensors[name].unflatten(0, (len(parent.card.classes), -1))
            for each, part in zip(model.card.classes, head.unflatten(0, (len(model.card.classes), -1)), strict=True):
                if name_key(each.name) in inherited:
                    part.copy_(old[inherited[name_key(each.name)]])
            tensors[name] = head
    _load_what_fits(model, tensors)


def _load_what_fits(model: Model, tensors: dict[str, Tensor]) -> None:
    own = model.network.state_dict()
    # Added bands start with no effect.
    first = torch.zeros_like(own[FIRST_LAYER])
    shared = min(first.shape[1], tensors[FIRST_LAYER].shape[1])
    first[:, :shared] = tensors[FIRST_LAYER][:, :shared]
    fitting = {name: tensor for name, tensor in tensors.items() if name in own and own[name].shape == tensor.shape}
    model.network.load_state_dict(fitting | {FIRST_LAYER: first}, strict=False)
