"""Every network that a model file may name. Importing this does not import torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from engine.networks.gib_rss.settings import GibRssSettings
from engine.networks.hns_gnn.settings import HnsGnnSettings
from engine.networks.settings import NetworkSettings

if TYPE_CHECKING:
    from torch import nn

Builder = Callable[[int, int, Any], "nn.Module"]


@dataclass(frozen=True)
class Architecture:
    name: str
    task: str
    settings: type[NetworkSettings]
    build: Builder
    """From the number of bands, the number of logits and the settings, a module that has an `encoder` and
    returns an `Output`."""


def imported(name: str) -> Builder:
    """The class `module:Name`, imported when it is first built."""
    return lambda bands, outputs, settings: resolve_name(name)(bands, outputs, settings)


ARCHITECTURES = {
    each.name: each
    for each in (
        Architecture("gib-rss", "landcover", GibRssSettings, imported("engine.networks.gib_rss.network:GibRss")),
        Architecture("hns-gnn", "roads", HnsGnnSettings, imported("engine.networks.hns_gnn.network:HnsGnn")),
    )
}
