"""Map an image that is in memory. Only Python can ask for this, so it has no command."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from engine.errors import InputError
from engine.jobs.job import Job
from engine.jobs.shared import ChoosesTier, ReadsImagery
from engine.models.card import TaskName
from engine.options import options
from engine.progress import Progress

MAX_BANDS = 16


@options
class ArrayRequest(ChoosesTier, ReadsImagery):
    """Map land cover or roads in a NumPy array. Its values are read by the same rules as a file's."""

    task: TaskName
    """What to map."""
    images: np.ndarray
    """One image: [bands, height, width], [height, width, bands] or [height, width]. It may be masked."""


@dataclass(frozen=True)
class ArrayResult:
    map: NDArray[np.uint8]
    """[height, width], as are the other layers. 255 is no-data."""
    confidence: NDArray[np.uint8]
    borders: NDArray[np.uint8] | None
    classes: dict[int, str]
    """The name of each value of the map."""
    model: str
    tier: str | None


def run(request: ArrayRequest, progress: Progress) -> ArrayResult:
    from rasterio.io import MemoryFile

    from engine.inference.prediction import segmenters_for
    from engine.inference.stream import Stream
    from engine.models import catalogue
    from engine.rasters.imagery import Imagery

    pixels = _bands_first(request.images)
    model = catalogue.choose(request.model, request.task, progress)
    segmenters = segmenters_for(request.task, model, request.device, progress)
    task, card = segmenters[0].task, segmenters[0].card
    count, height, width = pixels.shape
    with MemoryFile() as memory:
        with memory.open(driver="GTiff", count=count, height=height, width=width, dtype=pixels.dtype) as file:
            file.write(np.ma.getdata(pixels))
            if np.ma.is_masked(pixels):
                file.write_mask(~np.ma.getmaskarray(pixels).all(0))
        with Imagery(memory.name, replace(request.reading, crs=None), card.bands, one_handle=True) as imagery:
            layers = Stream(imagery, *segmenters).arrays(task.legends(card), progress)
    classes = {each.value: each.name for each in card.classes}
    return ArrayResult(layers["classes"], layers["confidence"], layers.get("borders"), classes, model.name, model.tier)


def _bands_first(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        pixels = pixels[None]
    elif pixels.ndim == 3 and pixels.shape[2] < pixels.shape[0] and pixels.shape[0] not in (3, 4):
        pixels = pixels.transpose(2, 0, 1)
    if pixels.ndim != 3 or not pixels.size or len(pixels) > MAX_BANDS or pixels.dtype.kind not in "uif":
        raise InputError(
            f"An array of {pixels.dtype} with the shape {pixels.shape} is not an image. "
            f"Give numbers, as [bands, height, width] or [height, width, bands], with {MAX_BANDS} bands at most."
        )
    return pixels.astype(np.float32 if pixels.dtype == np.float16 else pixels.dtype.newbyteorder("="), copy=False)


JOB = Job(ArrayRequest, run)
