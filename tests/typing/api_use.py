"""The Python API as a user's type checker sees it. mypy runs on this, and fails if an ignore is not needed."""

from pathlib import Path
from typing import assert_type

import landgraph
import numpy as np
from numpy.typing import NDArray


def right(pixels: NDArray[np.uint8]) -> None:
    assert_type(landgraph.predict("roads", "photo.tif", out="roads.tif", model="fast").out, Path)
    assert_type(landgraph.predict("roads", [Path("a.tif")], out=Path("maps"), progress=print).maps, list[Path])
    assert_type(landgraph.predict("landcover", pixels, pixel_size=0.5).map, NDArray[np.uint8])
    assert_type(landgraph.assess("map.tif", "truth.gpkg", field="class").scores.mean_iou, float)
    assert_type(landgraph.train(model="gib-rss", data="folder", out="run").model, Path)
    assert_type(landgraph.InputError("Cause."), landgraph.InputError)


def wrong() -> None:
    landgraph.network("roads.tif")  # type: ignore[call-arg]
    landgraph.network("roads.tif", out="a.gpkg", longest_gap=3)  # type: ignore[call-arg]
    landgraph.network("roads.tif", out="a.gpkg", max_gap="wide")  # type: ignore[arg-type]
    landgraph.predict("rivers", "photo.tif", out="a.tif")  # type: ignore[call-overload]
