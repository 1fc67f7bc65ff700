"""Defaults that the plugin's dialogs show too. QGIS's Python runs this file alone, so it imports nothing."""

SHIPPED = "shipped"
"""The name of a task's default model: the first of `TIERS` that can be had."""
TIERS = ("accurate", "fast")

MIN_AREA = 20.0
MIN_BUILDING = 10.0
MIN_SPUR = 10.0
MIN_LENGTH = 30.0
MAX_GAP = 60.0
ROAD_TOLERANCE = 10.0
MIN_CHANGE_CONFIDENCE = 50.0
ROAD_WIDTH = 7.0
SAMPLE_POINTS = 500
MAX_SAMPLE_POINTS = 1_000_000
MIN_POINTS_PER_CLASS = 50
FINE_TUNING_MINUTES = 5.0
MAX_VIEW_PIXELS = 3e6
"""The widest view that the Teach panel maps, in the model's pixels."""
