"""Ways to arrange a Gram matrix and its product, for any library spelled like NumPy.

The peers are spared what kgpu must do. They check nothing, repair no
cancellation, and take the points to have unit length, so that K = exp(L·Rᵀ).
Each function here does what need not be timed, and returns the work, which
gives the rows of its answer as a list of blocks.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

Work = Callable[[], list[Any]]
Compiler = Callable[[Any], Any]


class Problem(NamedTuple):
    """Arrays on the device. v is None for the Gram matrix, and flat for one column."""

    xp: Any
    left: Any
    right: Any
    v: Any

    def spans(self, parts: int) -> list[slice]:
        n = len(self.left)
        return [slice(i * n // parts, (i + 1) * n // parts) for i in range(parts)]

    def empty(self, *shape: int) -> Any:
        if hasattr(self.left, "new_empty"):  # PyTorch, which must be told the device
            return self.left.new_empty(shape)
        return self.xp.empty(shape, self.left.dtype)


def triangle(parts: int) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(parts), 2))


def in_place(p: Problem, parts: int) -> Work:
    """Half of the tiles, each made in a buffer that small tiles keep in cache."""
    xp, spans, n = p.xp, p.spans(parts), len(p.left)
    lefts, rights = [p.left[s] for s in spans], [p.right[s].T for s in spans]
    tile = p.empty(n // parts, n // parts)

    if p.v is None:
        k = tile if parts == 1 else p.empty(n, n)

        def gram() -> list[Any]:
            for i, j in triangle(parts):
                xp.exp(xp.matmul(lefts[i], rights[j], out=tile), out=k[spans[i], spans[j]])
                if i != j:  # a second exp costs less than reading K back
                    xp.exp(tile.T, out=k[spans[j], spans[i]])
            return [k]

        return gram

    vs = [p.v[s] for s in spans]

    def product() -> list[Any]:
        sums = [xp.zeros_like(v) for v in vs]
        for i, j in triangle(parts):
            xp.exp(xp.matmul(lefts[i], rights[j], out=tile), out=tile)
            sums[i] += tile @ vs[j]
            if i != j:
                sums[j] += tile.T @ vs[i]
        return sums

    return product


def compiled(p: Problem, parts: int, jit: Compiler) -> Work:
    """Half of the tiles, leaving the compiler to fuse and to place them."""
    xp, spans = p.xp, p.spans(parts)
    lefts, rights = [p.left[s] for s in spans], [p.right[s] for s in spans]

    def gram(lefts: list[Any], rights: list[Any]) -> Any:
        if parts == 1:
            return xp.exp(lefts[0] @ rights[0].T)
        tiles = [[xp.exp(lefts[i] @ rights[j].T) if i <= j else None for j in range(parts)] for i in range(parts)]
        rows = [[tiles[i][j] if i <= j else xp.swapaxes(tiles[j][i], 0, 1) for j in range(parts)] for i in range(parts)]
        return xp.concatenate([xp.concatenate(row, axis=1) for row in rows], axis=0)

    def add_tile(left: Any, right: Any, vi: Any, vj: Any, sum_i: Any, sum_j: Any) -> tuple[Any, Any]:
        k = xp.exp(left @ right.T)
        if vj.ndim == 1:  # as sums, these fuse with exp
            return sum_i + (k * vj[None, :]).sum(1), sum_j + (k * vi[:, None]).sum(0)
        return sum_i + k @ vj, sum_j + k.T @ vi

    if p.v is None:
        whole = jit(gram)
        return lambda: [whole(lefts, rights)]

    step, vs = jit(add_tile), [p.v[s] for s in spans]
    zeros = [xp.zeros_like(v) for v in vs]

    def product() -> list[Any]:
        sums = list(zeros)
        for i, j in triangle(parts):
            sums[i], mirrored = step(lefts[i], rights[j], vs[i], vs[j], sums[i], sums[j])
            if i != j:
                sums[j] = mirrored
        return sums

    return product


def fused(p: Problem, parts: int, jit: Compiler) -> Work:
    """For few dimensions: one kernel to a strip of rows, with no matrix product, as in KeOps."""
    xp, d = p.xp, p.left.shape[1]

    def columns(a: Any) -> list[Any]:
        return [a[:, c] * 1 for c in range(a.shape[1])]  # contiguous copies

    def entries(*factors: Any) -> Any:
        t = factors[0] * factors[d]
        for c in range(1, d):
            t = t + factors[c] * factors[d + c]
        return xp.exp(t)

    def row_sums(*factors: Any) -> Any:
        k = entries(*factors)
        sums = [xp.sum(k * v, axis=1) for v in factors[2 * d :]]
        return sums[0] if len(sums) == 1 else xp.stack(sums, axis=1)

    across = columns(p.right) + ([] if p.v is None else columns(p.v.reshape(len(p.v), -1)))
    strips = [[a[:, None] for a in columns(p.left[s])] + [b[None, :] for b in across] for s in p.spans(parts)]
    kernel = jit(entries if p.v is None else row_sums)
    return lambda: [kernel(*strip) for strip in strips]
