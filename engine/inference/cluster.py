"""Spreading a raster's tiles over a Dask cluster. Finished blocks are kept on disk until the job is whole."""

import contextlib
import functools
import hashlib
import io
import itertools
import shutil
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine import __version__
from engine.errors import ClusterError, MissingDependencyError
from engine.files import staged
from engine.inference.segmenter import Block, Segmenter
from engine.inference.stream import Finished, Stream
from engine.inference.tile_reader import read_tile
from engine.inference.tiles import Tile
from engine.progress import Progress
from engine.rasters.area import Area
from engine.rasters.imagery import Imagery
from engine.rasters.levels import Levels
from engine.rasters.options import ReadOptions
from engine.runtimes.choice import load_runtimes
from engine.tasks.task import Layer

try:
    import distributed
except ImportError as error:
    raise MissingDependencyError("--scheduler needs Dask. Install the engine's 'cluster' extra.") from error

TASKS_AHEAD = 4
"""For each of the cluster's threads."""

_loading = threading.Lock()


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs besides the model. Scaling is decided here, once."""

    source: str
    options: ReadOptions
    levels: Levels
    layers: tuple[Layer, ...]
    device: str
    version: str = __version__


@dataclass(frozen=True)
class Cluster:
    scheduler: str
    model: Path
    device: str
    store: Path
    """The folder of finished blocks."""


class ClusterStream(Stream):
    def __init__(self, imagery: Imagery, segmenter: Segmenter, area: Area | None, cluster: Cluster) -> None:
        super().__init__(imagery, segmenter, area=area)
        self.cluster = cluster

    @property
    def place(self) -> str:
        return f"the cluster at {self.cluster.scheduler}"

    def map_tiles(self, tiles: Iterator[Tile], total: int, layers: Collection[Layer]) -> Finished:
        imagery, weights = self.imagery, self.cluster.model.read_bytes()
        recipe = Recipe(imagery.dataset.name, imagery.options, imagery.levels, tuple(layers), self.cluster.device)
        # Blocks of another model or setting must never be taken for this job's. Workers check the image itself.
        job = hashlib.sha256(repr((recipe.layers, recipe.device, recipe.version)).encode() + weights).hexdigest()[:16]

        def path_of(tile: Tile) -> Path:
            return self.cluster.store / job / str(tile.rows.keep.start) / f"{tile.columns.keep.start}.npz"

        try:
            client = distributed.Client(self.cluster.scheduler, timeout=15, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"There is no Dask scheduler at {self.cluster.scheduler}. Start one with 'dask scheduler'."
            ) from error
        with client:
            try:
                client.wait_for_workers(1, timeout=60)
            except TimeoutError as error:
                raise ClusterError(
                    f"The scheduler at {self.cluster.scheduler} has no workers. Start some with 'dask worker'."
                ) from error
            # A task, unlike scattered data, is run again if its worker dies.
            model = client.submit(bytes, weights)
            running, pending = distributed.as_completed(loop=client.loop), {}
            for tile in itertools.chain(tiles, [None]):
                if tile:
                    future = client.submit(map_tile, recipe, model, tile, _kept_digest(path_of(tile)), pure=False)
                    pending[future.key] = tile
                    running.add(future)
                while len(pending) > (TASKS_AHEAD * sum(client.nthreads().values()) if tile else 0):
                    future = next(running)
                    done, packed = pending.pop(future.key), _result(future)
                    if packed:
                        with staged(path_of(done), protect=False) as scratch:
                            scratch.write_bytes(packed)
                    yield _unpack(done, path_of(done)), 1

    def release(self) -> None:
        """Remove this job's blocks and any earlier one's, but nothing that the user keeps under that name."""
        for job in self.cluster.store.glob("[0-9a-f]" * 16):
            shutil.rmtree(job, ignore_errors=True)
        with contextlib.suppress(OSError):
            self.cluster.store.rmdir()


def _result(future: distributed.Future) -> bytes | None:
    try:
        return future.result()
    except (distributed.KilledWorker, distributed.CancelledError, OSError, ImportError) as error:
        raise ClusterError(
            f"The cluster failed ({error}). Fix it and run this again: finished blocks are kept."
        ) from error


def _kept_digest(path: Path) -> str | None:
    """Of the pixels that a kept block was mapped from. None if it is missing or damaged."""
    try:
        with zipfile.ZipFile(path) as block:
            return None if block.testzip() else str(np.load(io.BytesIO(block.read("digest.npy"))))
    except (OSError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return None


def _unpack(tile: Tile, path: Path) -> list[Block]:
    with np.load(path) as packed:
        layers = {layer: values for layer, values in packed.items() if layer != "digest"}
    return [Block(tile.keep, layers)] if layers else []


def map_tile(recipe: Recipe, weights: bytes, tile: Tile, kept_digest: str | None) -> bytes | None:
    """Runs on a worker. None if the kept block is of these very pixels: a remote image has no date to trust."""
    if recipe.version != __version__:
        raise ClusterError(f"A worker has LandGraph {__version__}, and this job {recipe.version}. Install one on all.")
    with _loading:
        segmenters = _segmenters(weights, recipe.device)
    segmenter = segmenters[hash(tile) % len(segmenters)]
    with Imagery(recipe.source, recipe.options, segmenter.card.bands, recipe.levels) as imagery:
        image = read_tile(imagery, tile, segmenter.fill)
    digest = hashlib.sha256(repr(tile).encode() + image.pixels.tobytes() + image.valid.tobytes()).hexdigest()
    if digest == kept_digest:
        return None
    layers = segmenter.segment([image], recipe.layers)[0].layers if image.valid.any() else {}
    packed = io.BytesIO()
    np.savez_compressed(packed, digest=digest, **layers)  # type: ignore[arg-type]
    return packed.getvalue()


@functools.lru_cache(maxsize=2)
def _segmenters(weights: bytes, device: str) -> list[Segmenter]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        path.write_bytes(weights)
        return [Segmenter(each) for each in load_runtimes(path, device, Progress())]
