"""Putting linked pieces in order, without a Python loop over them."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

Indices = NDArray[np.intp]


def order_chains(following: Indices) -> tuple[Indices, Indices]:
    """Pieces chain after chain, and where in that order each chain starts, with the total at the end.

    `following` is each piece's successor, or -1. No two pieces share one. A cycle is cut anywhere.
    """
    count = len(following)
    if not count:
        return following, np.zeros(1, np.intp)
    linked = following >= 0
    chains, chain = csgraph.connected_components(_successors(np.where(linked, following, np.arange(count))), False)
    heads = np.empty(chains, np.intp)
    heads[chain] = np.arange(count)
    is_head = np.ones(count, bool)
    is_head[following[linked]] = False
    heads[chain[is_head]] = np.flatnonzero(is_head)
    # Each chain's end is joined to the next one's head, so that one walk visits everything.
    ends = ~linked | (following == heads[chain])
    walk = np.where(ends, np.roll(heads, -1)[chain], following)
    order = csgraph.breadth_first_order(_successors(walk), heads[0], return_predecessors=False)
    return order, np.concatenate([[0], np.cumsum(np.bincount(chain))])


def _successors(following: Indices) -> csr_array:
    count = len(following)
    return csr_array((np.ones(count), following.astype(np.int32), np.arange(count + 1, dtype=np.int32)), (count, count))


def components(count: int, first: Indices, second: Indices) -> tuple[int, Indices]:
    """How many groups `count` things fall into when each of `first` is joined to its `second`, and each one's."""
    return csgraph.connected_components(csr_array((np.ones(len(first)), (first, second)), (count, count)), False)


def ranges(starts: Indices, lengths: Indices, steps: Indices | int = 1) -> Indices:
    """Many `arange`s, end to end."""
    steps = np.broadcast_to(steps, lengths.shape)
    before = np.cumsum(lengths) - lengths
    return np.repeat(starts - before * steps, lengths) + np.arange(lengths.sum()) * np.repeat(steps, lengths)


def find(keys: NDArray[np.int64], wanted: NDArray[np.int64]) -> Indices:
    """Where each of `wanted` is in the sorted `keys`, or -1."""
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)
