"""Connected regions of a 2-D or 3-D label image. Pixels touch across faces, and -1 is masked."""

from itertools import product

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined, kernel


def connected(labels: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the connected regions from 0 in scan order; return them (int32) and their count."""
    volume = _as_volume(labels)
    regions = np.empty_like(volume)
    count = _number_regions(volume, regions)
    return regions.reshape(labels.shape), count


def connected_points(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Number from 0 the groups of distinct pixels `(ndim, n)` that touch, even at a corner."""
    padded = tuple(length + 1 for length in shape)  # So that no row touches the next at its ends.
    pixels = np.ravel_multi_index(tuple(points), padded)
    offsets = np.array(list(product((-1, 0, 1), repeat=len(shape))))
    steps = offsets @ np.cumprod([1, *padded[:0:-1]])[::-1]
    order, roots = np.argsort(pixels), np.empty(len(pixels), np.int64)
    roots[order] = _roots_of_sorted(pixels[order], steps[steps > 0])
    return np.unique(roots, return_inverse=True)[1]


def absorb_small(labels: np.ndarray, min_size: int) -> np.ndarray:
    """Give each connected region under `min_size` pixels the label that borders it most.

    Smaller regions go first. One that touches only the mask has nothing to join, and stays.
    """
    volume = _as_volume(labels)
    regions, count = connected(volume)
    label_of = np.empty(count, np.int32)
    if count:
        votes = np.zeros(volume.max() + 1, np.int64)
        _absorb(volume, regions, label_of, votes, int(min(min_size, volume.size)))
    return renumbered(regions, label_of).reshape(labels.shape)


def renumbered(labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """`numbers[labels]` as int32, and still -1 where masked."""
    return np.append(numbers, -1).astype(np.int32)[labels]


def _as_volume(labels: np.ndarray) -> np.ndarray:
    return np.require(labels, np.int32, ["C", "W"]).reshape((1,) * (3 - labels.ndim) + labels.shape)


@inlined
def root(parent: Pointer, node: int) -> int:
    """Inside a kernel: the root of a node in a union-find forest, whose path it halves."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@inlined
def _join(parent: Pointer, one: int, other: int) -> None:
    one, other = root(parent, one), root(parent, other)
    parent[max(one, other)] = min(one, other)


@kernel
def _roots_of_sorted(pixels: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For sorted flat indices, the first of them that each can reach by the steps, either way."""
    parents = np.arange(len(pixels))
    for step in steps:
        other = 0
        for one in range(len(pixels)):
            while other < len(pixels) - 1 and pixels[other] < pixels[one] + step:
                other += 1
            if pixels[other] == pixels[one] + step:
                _join(parents, one, other)
    for one in range(len(pixels)):
        parents[one] = parents[parents[one]]
    return parents


@kernel
def _number_regions(volume: np.ndarray, regions: np.ndarray) -> int:
    depth, height, width = volume.shape
    plane = height * width
    label, parent = flat(volume), flat(regions)
    for row in range(depth * height):
        has_above, has_behind = row % height > 0, row >= height
        for x in range(width):
            pixel = row * width + x
            own = label[pixel]
            continues = x > 0 and label[pixel - 1] == own
            parent[pixel] = parent[pixel - 1] if continues else pixel
            for exists, step in ((has_above, width), (has_behind, plane)):
                touches = exists and label[pixel - step] == own
                if touches and not (continues and label[pixel - step - 1] == own):
                    _join(parent, pixel, pixel - step)
    count = 0
    for pixel in range(volume.size):
        if label[pixel] < 0:
            parent[pixel] = -1
        elif parent[pixel] == pixel:
            parent[pixel] = count
            count += 1
        else:
            parent[pixel] = parent[parent[pixel]]  # Parents come first, so this is its number.
    return count


@kernel
def _absorb(
    volume: np.ndarray, regions: np.ndarray, label_of: np.ndarray, votes: np.ndarray, min_size: int
) -> None:
    depth, height, width = volume.shape
    count = len(label_of)
    label, region_at = flat(volume), flat(regions)
    parent = np.arange(count)
    size = np.zeros(count, np.int64)
    # Each region's pixels form a ring, so that two regions join by swapping two links.
    member = np.empty(count, np.int32)
    following = np.empty(volume.size, np.int32)
    for pixel in range(volume.size):
        region = region_at[pixel]
        if region < 0:
            continue
        if size[region] == 0:
            member[region] = following[pixel] = pixel
            label_of[region] = label[pixel]
        elif size[region] < min_size:
            following[pixel] = following[member[region]]
            following[member[region]] = pixel
        size[region] += 1

    touched = np.empty(6 * min_size, np.int32)
    limit = 1
    while limit < min_size:
        # Every region has half the new limit already, so one merge each is enough.
        limit = min(2 * limit, min_size)
        for region in range(count):
            if parent[region] != region or size[region] >= limit:
                continue
            n_touched, winner, pixel = 0, -1, member[region]
            for _ in range(size[region]):
                pixel = following[pixel]
                stride = 1
                for length in (width, height, depth):
                    position = pixel // stride % length
                    for step in (-1, 1):
                        if 0 <= position + step < length and region_at[pixel + step * stride] >= 0:
                            other = root(parent, region_at[pixel + step * stride])
                            if other != region:
                                touched[n_touched] = other
                                n_touched += 1
                                votes[label_of[other]] += 1
                                if winner < 0 or votes[label_of[other]] > votes[winner]:
                                    winner = label_of[other]
                    stride *= length
            for index in range(n_touched):
                other = touched[index]
                votes[label_of[other]] = 0
                if label_of[other] == winner and parent[other] == other:
                    parent[other] = region
                    size[region] += size[other]
                    one, two = member[region], member[other]
                    following[one], following[two] = following[two], following[one]
            if winner >= 0:
                label_of[region] = winner
    for region in range(count):
        label_of[region] = label_of[root(parent, region)]
