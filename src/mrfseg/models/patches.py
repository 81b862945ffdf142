"""Flat patches of a noisy image, by region merging that allows for correlated noise."""

import numpy as np

from mrfseg.compiled import flat, inlined, kernel, Pointer


@inlined
def _root(parent: Pointer, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def merge(totals, ends, borders, area_weight, step_weight, limits, parent):
    """totals: (n, 2 + C) size, roughness, sums; borders: (m, 1 + C) length, summed steps."""
    count, width = totals.shape
    channels = width - 2
    total, end, border, up = flat(totals), flat(ends), flat(borders), flat(parent)
    n_edges = len(ends)
    lowest = np.empty(count, np.float32)
    choice = np.empty(count, np.int32)
    first = np.empty(count, np.int32)
    seen = np.empty(count, np.int32)
    following = np.empty(n_edges, np.int32)
    alive = np.arange(count).astype(np.int32)
    for limit in limits:
        for index in range(count):
            region = alive[index]
            lowest[region], choice[region], first[region], seen[region] = limit, -1, -1, -1
        for edge in range(n_edges):
            one, two = end[2 * edge], end[2 * edge + 1]
            n_one, n_two = total[one * width], total[two * width]
            length = border[edge * (width - 1)]
            share = area_weight / (n_one + n_two)
            score = 0.0
            for c in range(channels):
                gap = total[two * width + 2 + c] * n_one - total[one * width + 2 + c] * n_two
                score += (share * gap + step_weight * border[edge * (width - 1) + 1 + c]) ** 2
            noise = (total[one * width + 1] + total[two * width + 1] + 8) / (n_one + n_two + 8)
            cost = score / ((share * n_one * n_two + step_weight * length) * length * noise)
            if cost < lowest[one]:
                lowest[one], choice[one] = cost, two
            if cost < lowest[two]:
                lowest[two], choice[two] = cost, one
        for index in range(count):
            one = alive[index]
            two = choice[one]
            if (
                two >= 0
                and up[two] == two
                and lowest[one] >= 0
                and (choice[two] == one or total[one * width] <= total[two * width])
            ):
                up[one] = two
                lowest[two] = -1
                for c in range(width):
                    total[two * width + c] += total[one * width + c]
        kept = 0
        for index in range(count):
            alive[kept] = alive[index]
            kept += up[alive[index]] == alive[index]
        count = kept
        for edge in range(n_edges):
            one, two = up[end[2 * edge]], up[end[2 * edge + 1]]
            if one > two:
                one, two = two, one
                for c in range(1, width - 1):
                    border[edge * (width - 1) + c] *= -1
            end[2 * edge], end[2 * edge + 1] = one, two
            if one != two:
                following[edge], first[one] = first[one], edge
        for index in range(count):
            one = alive[index]
            edge = first[one]
            while edge >= 0:
                two = end[2 * edge + 1]
                twin = seen[two]
                if twin >= 0 and end[2 * twin] == one:
                    for c in range(width - 1):
                        border[twin * (width - 1) + c] += border[edge * (width - 1) + c]
                    end[2 * edge + 1] = one
                else:
                    seen[two] = edge
                edge = following[edge]
        kept = 0
        for edge in range(n_edges):
            end[2 * kept], end[2 * kept + 1] = end[2 * edge], end[2 * edge + 1]
            for c in range(width - 1):
                border[kept * (width - 1) + c] = border[edge * (width - 1) + c]
            kept += end[2 * kept] != end[2 * kept + 1]
        n_edges = kept
    for pixel in range(len(parent)):
        up[pixel] = _root(up, pixel)
    return n_edges


P = dict(lo=0.15, hi=3.0, n=14, tail=6, rmax=0.95, apow=1.0, b=1.0)


def patches(image, usable):
    """image (*grid, C). Returns patch per usable pixel, whitened values, interior, area."""
    number = np.cumsum(usable, dtype=np.int32).reshape(usable.shape) - 1
    values = image[usable]

    def pairs(lag):
        out = []
        for axis in range(usable.ndim):
            n, u = np.moveaxis(number, axis, 0), np.moveaxis(usable, axis, 0)
            both = u[lag:] & u[:-lag]
            out.append(np.stack([n[:-lag][both], n[lag:][both]], 1))
        return out

    by_axis = pairs(1)
    ends = np.concatenate(by_axis)
    far = np.concatenate(pairs(2))

    def diffs(e):
        return values.take(e[:, 1], 0) - values.take(e[:, 0], 0)

    near = diffs(ends[:: len(ends) // 20000 | 1])
    sq = (near**2).sum(1)
    calm = near[sq <= 9 * np.quantile(sq, 0.6)]
    w, v = np.linalg.eigh(calm.T @ calm / len(calm) / 2)
    white = (v / np.sqrt(np.maximum(w, 1e-4))).astype(np.float32)
    values = values @ white
    g1, g2 = (
        np.quantile((diffs(e[:: len(e) // 20000 | 1]) ** 2).sum(1), 0.6) + 1e-9 for e in (ends, far)
    )
    rhos = np.linspace(0, P["rmax"], 50)
    rho = np.interp(g2 / g1, 1 + rhos + rhos**2 + rhos**3, rhos)
    steps = diffs(ends)
    sq = (steps**2).mean(1)
    rough = np.zeros(len(values), np.float32)
    at = 0
    for e in by_axis:
        sides = np.full((2, len(values)), np.inf, np.float32)
        sides[0, e[:, 0]] = sides[1, e[:, 1]] = sq[at : at + len(e)]
        at += len(e)
        rough += np.nan_to_num(sides.min(0), posinf=0)
    rough /= max(rough[rough <= 9 * np.quantile(rough[::7], 0.6)].mean(), 0.1)
    # noise variance is 1 / (1 - rho) in these units
    area = (1 + 2 * (rho ** (np.arange(1, 20) ** 2)).sum()) ** usable.ndim
    totals = np.column_stack([np.ones_like(rough), rough, values])
    borders = np.column_stack([np.ones_like(sq), steps])
    parent = np.arange(len(values), dtype=np.int32)
    limits = np.r_[np.geomspace(P["lo"], P["hi"], P["n"]), [P["hi"]] * P["tail"]]
    merge(
        totals,
        ends.copy(),
        borders,
        (1 - rho) / area ** P["apow"],
        P["b"] * rho / 2,
        limits,
        parent,
    )
    interior = np.ones(len(values), bool)
    interior[ends[parent[ends[:, 0]] != parent[ends[:, 1]]]] = False
    return parent, values, interior, area, white
