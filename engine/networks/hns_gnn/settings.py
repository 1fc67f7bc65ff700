"""HNS-GNN's settings."""

from dataclasses import dataclass

from engine.networks.settings import NetworkSettings, require


@dataclass(frozen=True)
class HnsGnnSettings(NetworkSettings):
    levels: int = 3
    """How many levels, from the finest, have a border head and a GNN."""
    latent_stream: bool = True
    latent_nodes: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.levels <= 3, "levels must be from 0 to 3")
        require(self.latent_nodes > 0, "latent_nodes must be above 0")

    @property
    def has_borders(self) -> bool:
        return self.levels > 0

    @property
    def traces(self) -> bool:
        return True
