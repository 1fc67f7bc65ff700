"""LandGraph's engine: maps land cover and roads, and trains the networks that do it."""

import os

__version__ = "0.2.0"

# Huge pages for torch's large tensors on Linux: without them, page faults take a fifth of the time.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
# QGIS turns this on. PROJ would then fetch datum grids just to measure a pixel, and fail with no internet.
os.environ["PROJ_NETWORK"] = "OFF"
