"""A small classifier on DINOv2-base's tokens and the colour, which narrows the labels that the sources leave open."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor, nn

from recipes.labels import ANYTHING, BITS, BUILDING, PAVED, ROAD, Sets, near
from recipes.sources import CLASSES, Source

STRIDE, HIDDEN, COLOUR_FEATURES = 3, 128, 11
SAMPLES = 40
"""Of each label in each 256-pixel square's worth of an image."""
PLAUSIBLE = 0.2
SQUARES_SHARE = 0.3


@dataclass(frozen=True)
class Seen:
    """An image as the probe sees it."""

    source: Source
    tokens: Tensor
    """[1, channels, rows, columns], with NaN where there are none."""
    colour: Tensor
    """[features, height / STRIDE, width / STRIDE]"""

    @staticmethod
    def of(source: Source, pixels: NDArray[np.uint8], tokens: Path) -> "Seen":
        image = torch.from_numpy(pixels)[None] / 64
        shape = [side // STRIDE for side in pixels.shape[1:]]
        fine = F.adaptive_avg_pool2d(image, shape)
        grain = (F.adaptive_avg_pool2d(image.mean(1, True).square(), shape) - fine.mean(1, True).square()).clamp_min(0)
        around = F.avg_pool2d(fine, 5, 1, 2, count_include_pad=False)
        chroma = 8 * (fine / (fine.mean(1, True) + 0.1) - 1)
        texture = (F.avg_pool2d(grain, 3, 1, 1) + 1e-3).log() / 2 + 2
        colour = torch.cat([fine - 1.7, chroma, 3 * (fine - around), 3 * grain.sqrt(), texture], 1)[0]
        return Seen(source, torch.from_numpy(np.load(tokens)).permute(2, 0, 1)[None], colour)

    def at(self, rows: NDArray, columns: NDArray, shape: tuple[int, ...]) -> Tensor:
        places = torch.tensor(np.stack([(columns + 0.5) / shape[1], (rows + 0.5) / shape[0]], 1) * 2 - 1).float()
        maps = (self.tokens.float(), self.colour[None])
        return torch.cat([F.grid_sample(each, places[None, None], "bilinear", "border", False) for each in maps], 1)[
            0, :, 0
        ].T


class Probe(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.of_tokens = nn.Linear(features - COLOUR_FEATURES, HIDDEN)
        self.of_colour = nn.Linear(COLOUR_FEATURES, HIDDEN)
        self.head = nn.Sequential(nn.GELU(), nn.Dropout(0.2), nn.Linear(HIDDEN, len(CLASSES)))

    def forward(self, features: Tensor) -> Tensor:
        tokens, colour = features[:, :-COLOUR_FEATURES], features[:, -COLOUR_FEATURES:]
        return self.head(self.of_tokens(F.dropout(tokens, 0.4, self.training)) + self.of_colour(colour))

    @torch.no_grad()
    def narrowed(self, seen: Seen, sets: Sets) -> Sets:
        """Only the classes that are plausible at each pixel. Tokens are coarse, so roofs and roads keep a margin."""
        hidden = self.of_tokens(seen.tokens.float().movedim(1, -1)).movedim(-1, 1)
        hidden = F.interpolate(hidden, seen.colour.shape[1:], mode="bilinear")[0].movedim(0, -1)
        logits = self.head(hidden + self.of_colour(seen.colour.movedim(0, -1))).movedim(-1, 0)
        logits = F.interpolate(F.avg_pool2d(logits[None], 3, 1, 1), sets.shape, mode="bilinear")[0]
        odds = logits.masked_fill_(torch.from_numpy(sets & BITS[:, None, None] == 0), -1e4).softmax(0).numpy()
        plausible = ~(odds < PLAUSIBLE * odds.max(0))  # and all of them where there are no tokens
        narrowed = (plausible * BITS[:, None, None]).sum(0, np.uint8)
        for outlined in (BUILDING, ROAD):
            narrowed[near(narrowed & outlined > 0, 3)] |= outlined
            unsure = near(narrowed != outlined, 2) & (narrowed == outlined)
            narrowed[unsure] = ANYTHING
        return narrowed & sets


def trusted(probed: Sets, known: Sets, metres: float) -> Sets:
    """Tokens are too coarse for gardens and yards, so the probe's word stands only well inside open ground."""
    side = 2 * round(3 / metres) + 1
    inside = np.zeros_like(probed)
    for bit in BITS:
        inside |= bit * ndimage.maximum_filter(probed & bit > 0, side)
    built = ndimage.maximum_filter((probed & BUILDING > 0) & (probed != ANYTHING), 3 * side)
    return np.where((built & (inside != PAVED)) | (inside & known == 0), known, inside & known)


def fit(images: Iterable[tuple[Seen, Sets]]) -> Probe:
    """Each label of each group is drawn about as often, and the squares far more than their area says."""
    rng, pools = np.random.default_rng(0), defaultdict(list)
    for seen, sets in images:
        squares = [
            (rng.integers(part.start, part.stop, 4) for part in (each.rows, each.columns))
            for each in seen.source.squares
        ]
        chosen = [("squares", 1 << each.index, *at) for each, at in zip(seen.source.squares, squares, strict=True)]
        for label in set(np.unique(sets)) - {ANYTHING}:
            places = np.flatnonzero(sets == label)
            count = min(int(SAMPLES * (len(places) / 256**2) ** 0.7 * (3 if label in BITS else 1)) + 1, 400)
            chosen.append((seen.source.group, label, *np.unravel_index(rng.choice(places, count), sets.shape)))
        if chosen:
            found = seen.at(*(np.concatenate([each[axis] for each in chosen]) for axis in (2, 3)), sets.shape)
            for (group, label, *_), part in zip(chosen, found.split([len(each[2]) for each in chosen]), strict=True):
                pools[group, int(label)].append(part[part.isfinite().all(1)].half())
    features = {key: torch.cat(parts) for key, parts in pools.items()}
    labels = torch.cat([torch.full((len(each),), label) for (_, label), each in features.items()])
    weights = torch.cat([torch.full((len(each),), max(len(each), 200) ** -0.7) for each in features.values()])
    is_square = torch.cat([torch.full((len(each),), group == "squares") for (group, _), each in features.items()])
    weights[is_square] *= SQUARES_SHARE / (1 - SQUARES_SHARE) * weights[~is_square].sum() / weights[is_square].sum()
    return _train(torch.cat(list(features.values())), labels[:, None] & torch.from_numpy(BITS) > 0, weights)


def _train(features: Tensor, allowed: Tensor, weights: Tensor, steps: int = 2000, batch: int = 384) -> Probe:
    torch.manual_seed(0)
    probe = Probe(features.shape[1])
    optimiser = torch.optim.AdamW(probe.parameters(), weight_decay=0.2)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=steps)
    for drawn in torch.multinomial(weights, steps * batch, True).split(batch):
        odds = probe(features[drawn].float()).softmax(1)
        optimiser.zero_grad()
        (-((odds * allowed[drawn]).sum(1) + 0.01).log().mean()).backward()  # the 0.01 forgives wrong labels
        optimiser.step()
        schedule.step()
    return probe.eval()
