"""How vectors are cleaned. Sizes are on the ground, whatever the coordinate system."""

from dataclasses import KW_ONLY
from typing import Annotated

from pydantic import Field

from engine import defaults
from engine.options import Flag, Source, options

Size = Annotated[float, Field(ge=0, le=1_000_000), Flag("SIZE")]


@options
class VectorSettings:
    _: KW_ONLY
    min_area: Size = defaults.MIN_AREA
    """The smallest polygon, in square metres."""
    min_building: Size = defaults.MIN_BUILDING
    """The smallest building of a land-cover map, in square metres."""
    min_spur: Size = defaults.MIN_SPUR
    """The shortest dead-end road, in metres."""
    min_length: Size = defaults.MIN_LENGTH
    """The shortest road that joins no other, in metres."""
    max_gap: Size = defaults.MAX_GAP
    """The longest gap in a road to bridge, in metres."""
    existing: Source | None = None
    """Your own road lines, which are left as they are. Adds the layers missing_roads and unseen_roads."""
    tolerance: Annotated[float, Field(ge=1, le=100), Flag("METRES")] = defaults.ROAD_TOLERANCE
    """How far one of your lines may lie from the middle of its road."""
