"""How well changes are found: on real pairs, on tinted copies, and on changes made in labelled images."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from numpy.typing import NDArray
from PIL import Image
from rasterio.features import rasterize
from scipy import ndimage

from benchmarks.measure import DATA, job
from engine.models.catalogue import CATALOGUE

BUILDING = 1
MADE_FROM = ("christchurch_[0-7]", "christchurch_12", "inria_austin3_*", "inria_[ktv]*", "inria_chicago1_[0-3]")
"""Images of world-landcover on which every roof is labelled."""
Case = tuple[Path, Path, NDArray[np.bool_]]


def changes(folder: Path) -> None:
    if not DATA.is_dir():
        print(f"Not measured: there is no {DATA}.")
        return
    for tier in (each.tier for each in CATALOGUE.values() if each.task == "landcover" and each.path.is_file()):
        for name, cases in (("abroad/building-change", real_pairs()), ("made changes", made_pairs(folder))):
            counts = np.sum([_building_counts(case, tier, folder) for case in cases], axis=0)
            images, maps, subtracted = counts[:, 0] / counts[:, 1]
            print(
                f"{tier}, {name}: IoU of buildings that came or went {images:.3f} from images, "
                f"{maps:.3f} from their maps, and {subtracted:.3f} by subtracting those"
            )
        shares = np.array([_changed_shares(*pair, tier, folder) for pair in tinted_pairs(folder)])
        print(
            f"{tier}, {len(shares)} tinted copies shifted by 2 pixels: at most {shares[:, 0].max():.2f}% changed "
            f"(mean {shares[:, 0].mean():.3f}%); subtracting their maps gives a mean of {shares[:, 1].mean():.0f}%"
        )


def real_pairs() -> Iterator[Case]:
    images = DATA / "abroad/building-change/images"
    for label in sorted(DATA.glob("abroad/building-change/labels/*.tif")):
        yield images / f"{label.stem}_before.tif", images / f"{label.stem}_after.tif", _read(label)[0] == 1


def made_pairs(folder: Path) -> Iterator[Case]:
    """A third of the houses are painted out of one date, and the earlier is made to look like another flight."""
    paths = [path for stem in MADE_FROM for path in sorted(DATA.glob(f"world-landcover/*/images/{stem}.tif"))]
    for seed, path in enumerate(paths):
        rng, image = np.random.default_rng(seed), _read(path)
        roofs = _read(next((path.parents[1] / "labels").glob(f"{path.stem}.*")))[0] == BUILDING
        emptied, removed = _without_some_houses(image, roofs, rng)
        before, after = (emptied, image) if seed % 3 else (image, emptied)
        standing = roofs & ~removed if seed % 3 else roofs
        earlier = _save(folder / "before.tif", _another_flight(before, standing, rng), path, stretched=True)
        yield earlier, _save(folder / "after.tif", after, path), removed


def tinted_pairs(folder: Path) -> Iterator[tuple[Path, Path]]:
    for seed, path in enumerate(sorted(DATA.glob("[wd]*-landcover/val/images/*"))):
        image = _read(path)[:, :770, :770]
        tinted = _tinted(image, np.random.default_rng(seed))[:, 2:, 2:]
        yield _save(folder / "before.tif", tinted, path), _save(folder / "after.tif", image[:, :-2, :-2], path)


def _without_some_houses(image: NDArray, roofs: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    houses, clear = ndimage.label(roofs)[0], ~ndimage.binary_dilation(roofs, iterations=3)
    image, removed = image.copy(), np.zeros_like(roofs)
    for number in np.flatnonzero(rng.random(houses.max()) < 0.35) + 1:
        house = houses == number
        plot = np.argwhere(ndimage.binary_dilation(house, iterations=7) & (house | ~roofs))
        for step in rng.integers(0, roofs.shape, (200, 2)):
            if clear[tuple(((plot + step) % roofs.shape).T)].all():
                image[:, *plot.T] = image[:, *((plot + step) % roofs.shape).T]
                removed |= house
                break
    return image, removed


def _tinted(image: NDArray, rng: np.random.Generator) -> NDArray:
    gain, haze = rng.uniform(0.8, 1.1) * rng.uniform(0.88, 1.12, (3, 1, 1)), rng.uniform(0, 25)
    return (255 * (image / 255) ** rng.uniform(0.75, 1.3) * gain + haze).clip(0, 255).astype(np.uint8)


def _another_flight(image: NDArray, roofs: NDArray, rng: np.random.Generator) -> NDArray:
    """Plants turn brown and lose their texture, roofs lean, and the picture is shifted, tinted and made coarser."""
    shape, pixels = roofs.shape, image.astype(float)
    green = ndimage.gaussian_filter(((2 * pixels[1] - pixels[0] - pixels[2]) / 20).clip(0, 1), 2) * ~roofs
    pixels += green * np.array([38, 14, 10])[:, None, None] * rng.uniform(0.3, 1.2)
    wobble = ndimage.gaussian_filter(rng.standard_normal((2, *shape)), (0, 5, 5))
    lean = rng.uniform(-3, 3, (2, 1, 1)) * ndimage.gaussian_filter(roofs.astype(float), 2)
    places = np.indices(shape) + wobble / wobble.std() * (0.2 + 3 * green) + lean + rng.uniform(-5, 5, (2, 1, 1))
    pixels = np.stack([ndimage.map_coordinates(band, places, order=1, mode="nearest") for band in pixels])
    pixels *= 1 + ndimage.gaussian_filter(rng.standard_normal(shape), 3) * 0.5
    picture = Image.fromarray(_tinted(pixels.clip(0, 255), rng).transpose(1, 2, 0))
    coarser, file = rng.choice([1, 1.7, 2.2]), io.BytesIO()
    picture.resize((int(shape[1] / coarser), int(shape[0] / coarser))).save(file, "JPEG")
    return np.asarray(Image.open(file)).transpose(2, 0, 1)


def _read(path: Path) -> NDArray[np.uint8]:
    with rasterio.open(path) as file:
        return file.read()


def _save(path: Path, pixels: NDArray, like: Path, *, stretched: bool = False) -> Path:
    """From the corner of `like`, in pixels of its size or else `stretched` over all of it."""
    with rasterio.open(like) as source:
        scale = np.array(source.shape[::-1]) / pixels.shape[:0:-1] if stretched else (1, 1)
        place = {"crs": source.crs, "transform": source.transform @ rasterio.Affine.scale(*scale)}
    with rasterio.open(path, "w", "GTiff", *pixels.shape[:0:-1], len(pixels), dtype="uint8", **place) as out:
        out.write(pixels)
    return path


def _maps(before: Path, after: Path, tier: str, folder: Path) -> list[Path]:
    maps = [folder / "earlier.tif", folder / "later.tif"]
    for image, out in zip((before, after), maps, strict=True):
        job("predict", task="landcover", images=image, out=out, model=tier)
    return maps


def _subtracted(maps: list[Path]) -> tuple[NDArray, NDArray]:
    later = _read(maps[1])[0]
    with rasterio.open(maps[0]) as earlier:
        return earlier.read(1, out_shape=later.shape), later


def _building_counts(case: Case, tier: str, folder: Path) -> list[tuple[int, int]]:
    """The intersection and the union with the truth: from the images, from their maps, and by subtraction."""
    before, after, truth = case
    maps, found = _maps(before, after, tier, folder), []
    for earlier, later in ((before, after), maps):
        job("change", before=earlier, after=later, out=folder / "change.tif", vectors=folder / "c.gpkg", model=tier)
        _, _, shapes, classes = pyogrio.raw.read(folder / "c.gpkg", "changes", columns=["from_class", "to_class"])
        polygons = shapely.from_wkb(shapes[(np.array(classes) == BUILDING).any(0)])
        with rasterio.open(after) as image:
            drawn = rasterize(polygons, image.shape, transform=image.transform) if len(polygons) else 0 * truth
        found.append(drawn > 0)
    old, new = _subtracted(maps)
    found.append((old == BUILDING) != (new == BUILDING))
    return [((each & truth).sum(), (each | truth).sum()) for each in found]


def _changed_shares(before: Path, after: Path, tier: str, folder: Path) -> tuple[float, float]:
    job("change", before=before, after=after, out=folder / "change.tif", model=tier)
    values, (old, new) = _read(folder / "change.tif"), _subtracted(_maps(before, after, tier, folder))
    return 100 * float((values[values != 255] > 0).mean()), 100 * float((old != new).mean())
