"""The weights that a run starts from."""

import re

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from engine.datasets.crops import CropSampler
from engine.errors import ModelError
from engine.models.card import name_key
from engine.models.downloads import IMAGENET_MOBILENET, fetch
from engine.models.file import Model
from engine.networks.strides import OUTPUT_STRIDE
from engine.progress import Progress

PROBING_BATCHES = 6
FIRST_LAYER = "encoder.stem.conv.weight"


def start_from_imagenet(model: Model, progress: Progress) -> None:
    tensors = safetensors.torch.load_file(fetch(IMAGENET_MOBILENET, progress))
    renames = {r"^conv_stem": "encoder.stem.conv", r"^bn1": "encoder.stem.bn", r"^blocks": "encoder.stages",
               r"\.bn1\.": ".bn."}  # fmt: skip
    for pattern, replacement in renames.items():
        tensors = {re.sub(pattern, replacement, name): tensor for name, tensor in tensors.items()}
    _load_what_fits(model, tensors)


def start_from_model(model: Model, parent: Model) -> None:
    tensors = dict(parent.network.state_dict())
    if parent.card.architecture != model.card.architecture:
        tensors = {name: tensor for name, tensor in tensors.items() if name.startswith("encoder.")}
    _load_what_fits(model, tensors)


@torch.no_grad()
def inherit_classes(model: Model, parent: Model, crops: CropSampler) -> None:
    """Start each land-cover class as the parent's of that name, or else as what the parent sees in its labels.

    A few polygons cannot show all that "open ground" may be, but the parent's land and vegetation can.
    """
    old, new = ([name_key(each.name) for each in card.classes] for card in (parent.card, model.card))
    mixture = torch.tensor([[float(one == other) for other in old] for one in new])
    unknown = mixture.sum(1) == 0
    if unknown.any():
        seen = torch.full_like(mixture, 1e-6)
        for _ in range(PROBING_BATCHES):
            batch = crops.batch(8)
            # The parent may take more bands than the new model.
            pixels = F.pad(batch.pixels, (0, 0, 0, 0, 0, len(parent.card.bands) - batch.pixels.shape[1]))
            probability = parent.network(batch.as_input(pixels, parent.card)).logits.softmax(1)
            allowed = batch.allowed[:, ::OUTPUT_STRIDE, ::OUTPUT_STRIDE].float()
            seen += torch.einsum("bhwn,bohw->no", allowed * (allowed.sum(-1, keepdim=True) == 1), probability)
        mixture[unknown] = (seen / seen.sum(1, keepdim=True))[unknown]
    for name, head in model.network.get_submodule("head").named_parameters("head"):
        head.copy_((mixture @ parent.network.get_parameter(name).reshape(len(old), -1)).view_as(head))


def _load_what_fits(model: Model, tensors: dict[str, Tensor]) -> None:
    own = model.network.state_dict()
    stem = next(name for name in own if name.endswith(FIRST_LAYER))  # a taught model's is nested
    if len(own[stem]) != len(tensors[stem]):
        raise ModelError("Those starting weights are of another width. Use --from scratch, or a model of this width.")
    # Added bands start with no effect.
    first = torch.zeros_like(own[stem])
    shared = min(first.shape[1], tensors[stem].shape[1])
    first[:, :shared] = tensors[stem][:, :shared]
    fitting = {name: tensor for name, tensor in tensors.items() if name in own and own[name].shape == tensor.shape}
    model.network.load_state_dict(fitting | {stem: first}, strict=False)
