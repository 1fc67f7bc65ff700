"""The settings that both networks have, as a model file stores them."""

from dataclasses import dataclass

ENCODERS = ("mobilenet", "dinov2")


@dataclass(frozen=True)
class NetworkSettings:
    encoder: str = "mobilenet"
    """mobilenet, or dinov2 for that with a frozen DINOv2-small beside it."""
    width: float = 1.0
    """Times every layer's channels."""
    reach: int = 256
    """Side, in pixels, of the square that a graph spans."""

    def __post_init__(self) -> None:
        require(self.encoder in ENCODERS, f"encoder must be one of {', '.join(ENCODERS)}")
        require(0 < self.width <= 8 and self.width % 0.25 == 0, "width must be a multiple of 0.25, up to 8")
        require(self.reach > 0 and self.reach % 128 == 0, "reach must be a multiple of 128")

    @property
    def has_borders(self) -> bool:
        """Whether the network's output has road borders."""
        return False

    @property
    def traces(self) -> bool:
        """Whether one trace of the network holds for inputs of every size, which OpenVINO needs."""
        return False


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)
