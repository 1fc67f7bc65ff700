"""Encoders, which swap behind one interface."""

from engine.networks.encoders.base import Encoder
from engine.networks.encoders.hybrid import HybridEncoder
from engine.networks.encoders.mobilenet import MobileNetEncoder
from engine.networks.settings import NetworkSettings


def make_encoder(bands: int, settings: NetworkSettings) -> Encoder:
    return {"mobilenet": MobileNetEncoder, "dinov2": HybridEncoder}[settings.encoder](bands, settings.width)
