"""A compiled network in the place of its torch module, beneath whatever heads have been taught."""

import torch
from torch import Tensor, nn

from engine.networks.output import Output
from engine.networks.taught import Taught
from engine.runtimes.compiled import Compiled


class _StandIn(nn.Module):
    """Features are in floating point, as a new class may lie outside the ranges of int8.

    The logits are those of `usual`, if given, so that ground which was not taught maps as it did.
    """

    def __init__(self, network: nn.Module, features: Compiled, usual: Compiled | None) -> None:
        super().__init__()
        self.encoder, self.features, self.usual = network.encoder, features, usual

    def forward(self, image: Tensor) -> Output:
        card = self.features.card
        mean, std = (torch.tensor(each)[:, None, None] for each in (card.mean, card.std))
        pixels = (image * std + mean).round_().byte().contiguous().numpy()

        def outputs(compiled: Compiled) -> list[Tensor]:
            found = [map(torch.from_numpy, compiled.run(each, torch.get_num_threads())) for each in pixels]
            return [torch.cat(each) for each in zip(*found, strict=True)]

        exact, first_feature = outputs(self.features), 1 + card.network_settings.has_borders
        logits, *borders = outputs(self.usual) if self.usual else exact[:first_feature]
        return Output(logits, borders, exact[first_feature:])


def with_stand_in(network: nn.Module, features: Compiled, usual: Compiled | None) -> nn.Module:
    if isinstance(network, Taught):
        return Taught(with_stand_in(network.base, features, usual), network.head)
    return _StandIn(network, features, usual)
