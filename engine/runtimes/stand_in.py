"""A compiled network in the place of its torch module, beneath whatever heads have been taught."""

import torch
from torch import Tensor, nn

from engine.networks.output import Output
from engine.networks.taught import Taught
from engine.runtimes.compiled import Compiled


class _StandIn(nn.Module):
    def __init__(self, network: nn.Module, compiled: Compiled) -> None:
        super().__init__()
        self.encoder, self.compiled = network.encoder, compiled

    def forward(self, image: Tensor) -> Output:
        card = self.compiled.card
        mean, std = (torch.tensor(each)[:, None, None] for each in (card.mean, card.std))
        pixels = (image * std + mean).round_().byte().contiguous().numpy()
        found = [map(torch.from_numpy, self.compiled.run(each, torch.get_num_threads())) for each in pixels]
        logits, *others = (torch.cat(each) for each in zip(*found, strict=True))
        borders = int(card.network_settings.has_borders)
        return Output(logits, others[:borders], others[borders:])


def with_stand_in(network: nn.Module, compiled: Compiled) -> nn.Module:
    if isinstance(network, Taught):
        return Taught(with_stand_in(network.base, compiled), network.head)
    return _StandIn(network, compiled)
