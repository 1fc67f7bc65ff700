"""The land cover of a date that was given as an image."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rasterio.windows import Window

from engine.changes.dates import Date
from engine.errors import without_secrets
from engine.inference.prediction import segmenters_for
from engine.inference.provenance import describe_pixels, result_tags
from engine.inference.stream import Stream
from engine.inference.writing import write_rasters
from engine.models import catalogue
from engine.progress import Progress
from engine.rasters.area import Area
from engine.rasters.class_map import ClassMap
from engine.rasters.imagery import Imagery
from engine.rasters.saved_map import SavedMap


class Mapper:
    def __init__(self, model: str, device: str, progress: Progress) -> None:
        self.model = catalogue.choose(model, "landcover", progress)
        self.segmenters = segmenters_for("landcover", self.model, device, progress)
        self.card = self.segmenters[0].card

    @contextmanager
    def mapped(
        self, imagery: Imagery, window: Window, area: Area | None, scratch: str, progress: Progress
    ) -> Iterator[Date]:
        stream = Stream(imagery, *self.segmenters, area=area, window=window)
        progress.note(
            f"Mapping {Path(without_secrets(imagery.dataset.name)).name} with {self.model.name} on {stream.place}: "
            f"{imagery.describe()}; {describe_pixels(stream)}."
        )
        classes, confidence = Path(f"{scratch}.classes.tif"), Path(f"{scratch}.confidence.tif")
        tags = result_tags(stream, self.model)
        write_rasters(stream, {"classes": classes, "confidence": confidence}, {}, tags, progress)
        with closing(ClassMap(classes)) as cover, closing(SavedMap(confidence)) as sureness:
            yield Date(imagery.grid, stream.window, cover, sureness, imagery)
