"""What a log and a result's tags say of how the result was made."""

import json

from engine import __version__
from engine.inference.stream import Stream
from engine.models.catalogue import ChosenModel
from engine.rasters.result import pixel_size_tags


def describe_pixels(stream: Stream) -> str:
    if stream.pixel_size_m is None:
        return "no georeference, so taken at the model's pixel size"
    height, width = (f"{side:.3g}" for side in stream.pixel_size_m)
    text = f"pixels of {width} m" if height == width else f"pixels of {width} x {height} m"
    if not (stream.imagery.grid.crs or stream.imagery.options.pixel_size_m):
        text += " (assumed, as it has no coordinate system)"
    return (
        text if stream.scales == (1, 1) else f"{text}, resampled to {stream.pixel_size_m[0] / stream.scales[0]:.3g} m"
    )


def result_tags(stream: Stream, model: ChosenModel, *, on_cluster: bool = False) -> dict[str, str]:
    card, imagery = stream.card, stream.imagery
    settings = {
        "task": card.task,
        "tier": model.tier,
        "read_as": imagery.describe(),
        "pixels": describe_pixels(stream),
        "threshold": card.threshold if card.logits == 1 else None,
        "limited_to_area": bool(stream.area),
        "device": "a cluster" if on_cluster else stream.place,
    }
    tags = {
        "LANDGRAPH_VERSION": __version__,
        "LANDGRAPH_MODEL": f"{card.architecture}, {model.name}",
        "LANDGRAPH_SETTINGS": json.dumps(settings),
    }
    if imagery.options.pixel_size_m or stream.pixel_size_m is None:
        size = imagery.options.pixel_size_m or card.pixel_size_m[1]
        tags |= pixel_size_tags(size, imagery.grid.cropped(stream.window), assumed=stream.pixel_size_m is None)
    return tags
