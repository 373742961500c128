"""Gram matrices and their products, as fast as NumPy and PyTorch can make them.

Everything happens in place on tiles that stay in cache, on all cores, and
large outputs lie on huge pages. The peers are spared what kgpu must do: they
check nothing, repair no cancellation, and take the points to have unit length.
"""

import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Array: TypeAlias = NDArray[Any]
Tensor = Any  # an Array or a torch.Tensor, as the library has it


class NumPy:
    """Operations in place, by NumPy."""

    wrap = staticmethod(np.asarray)
    matmul = staticmethod(np.matmul)
    copy = staticmethod(np.copyto)

    @staticmethod
    def finish(kernel: str, t: Tensor, a: Tensor, b: Tensor) -> None:
        """Turn a tile of the product of operands() into k, with a and b as scratch."""
        if kernel == "poly":
            t *= np.square(t, out=a)
        elif kernel == "ntk":
            np.arccos(np.clip(t, -1, 1, out=t), out=a)
            a *= t
            np.sqrt(np.subtract(1, np.square(t, out=t), out=t), out=t)
            a += a
            t -= a
            t *= 1 / math.pi
        else:
            np.exp(t, out=t)


ONE = {dtype: torch.ones((), dtype=dtype) for dtype in (torch.float32, torch.float64)}


class Torch:
    """Operations in place, by PyTorch."""

    wrap = staticmethod(torch.from_numpy)  # NumPy asks for huge pages; torch.empty does not
    matmul = staticmethod(torch.mm)
    copy = staticmethod(torch.Tensor.copy_)

    @staticmethod
    def finish(kernel: str, t: Tensor, a: Tensor, b: Tensor) -> None:
        if kernel == "poly":
            t.pow_(3)
        elif kernel == "ntk":
            torch.acos(t.clamp_(-1, 1), out=a)
            torch.addcmul(ONE[t.dtype], t, t, value=-1, out=b).sqrt_()
            torch.addcmul(b, t, a, value=-2, out=t).mul_(1 / math.pi)
        else:
            t.exp_()


LIBRARIES: dict[str, Any] = {"numpy": NumPy, "torch": Torch}


# From this dimension on, a copy of the points costs more than a pass over each tile.
WIDE = 256


def shift(kernel: str, t: Tensor, d: int) -> None:
    """Do to a tile what operands() has left undone."""
    if d >= WIDE and kernel == "poly":
        t += 1
    elif d >= WIDE and kernel == "rbf":
        t -= 1
        t += t


def operands(kernel: str, x: Array) -> tuple[Array, Array]:
    """Return L and R such that L·Rᵀ leaves the least to do, for default parameters."""
    if x.shape[1] >= WIDE and kernel in ("poly", "rbf", "exp"):
        return x, x
    ones = np.ones((len(x), 1), x.dtype)
    if kernel == "poly":
        return np.hstack([x, ones]), np.hstack([x, ones])
    if kernel == "rbf":  # −r² = 2t − 2
        return np.hstack([2 * x, -2 * ones]), np.hstack([x, ones])
    if kernel == "ntk":  # with s = −t, k = (√(1−s²) − 2s·acos s)/π
        return -x, x
    if kernel == "exp":
        return x, x.copy()  # NumPy's own symmetric product is slower on tiles
    raise ValueError(f"no tuned peer for the kernel {kernel}")


@dataclass(frozen=True)
class Variant:
    """One way to arrange the work."""

    library: str
    layout: str  # "symmetric": square tiles, half of them computed; "strips": whole rows
    edge: int
    pooled: bool  # one tile to a thread, rather than all threads on each tile
    by_rows: bool = False  # in a product, the vectors are stored as rows

    def __str__(self) -> str:
        shape = f"symmetric tiles of {self.edge}" if self.layout == "symmetric" else f"strips of {self.edge} rows"
        threads = "a thread each" if self.pooled else "threaded operations"
        return f"{shape}, {threads}" + (", vectors as rows" if self.by_rows else "")


def gram_variants(library: str) -> list[Variant]:
    # Edges that are powers of two would make transposes collide in the cache.
    variants = [Variant(library, "symmetric", edge, True) for edge in (240, 368, 688, 1040)]
    variants += [Variant(library, "strips", edge, True) for edge in (16, 64, 256)]
    if library == "torch":
        variants += [Variant(library, "symmetric", 1040, False)]
        variants += [Variant(library, "strips", edge, False) for edge in (128, 1 << 20)]
    return variants


def product_variants() -> list[Variant]:
    return [
        Variant("torch", "symmetric", edge, pooled, by_rows)
        for edge, pooled in ((256, True), (384, True), (512, True), (768, True), (1024, True), (512, False), (1024, False))
        for by_rows in (False, True)
    ]


class Machine:
    """Runs variants on a fixed number of threads."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.pool = ThreadPoolExecutor(threads)
        self.controller = ThreadpoolController()
        self.use_threads(threads)

    def use_threads(self, count: int) -> None:
        torch.set_num_threads(count)
        self.controller.limit(limits=count)

    def share(self, pooled: bool, tasks: int, work: Callable[[Iterable[int]], Any]) -> list[Any]:
        """Call work on each thread, with the tasks that it takes as it comes free."""
        if not pooled:
            return [work(range(tasks))]
        queue, lock = iter(range(tasks)), threading.Lock()

        def take() -> int | None:
            with lock:
                return next(queue, None)

        def alone(_: int) -> Any:
            self.use_threads(1)
            return work(iter(take, None))

        try:
            return list(self.pool.map(alone, range(self.threads)))
        finally:
            self.use_threads(self.threads)

    def gram(self, variant: Variant, kernel: str, x: Array) -> Array:
        """Return K(x, x) in fresh memory."""
        lib, n = LIBRARIES[variant.library], len(x)
        result = np.empty((n, n), x.dtype)
        k = lib.wrap(result)
        left, right = map(lib.wrap, operands(kernel, x))
        spans = spans_of(n, variant.edge)

        def strips(tasks: Iterable[int]) -> None:
            scratch = Scratch(lib, x)
            for i in tasks:
                strip = k[spans[i]]
                lib.matmul(left[spans[i]], right.T, out=strip)
                shift(kernel, strip, x.shape[1])
                lib.finish(kernel, strip, *scratch.tiles(len(strip), n)[1:])

        def symmetric(tasks: Iterable[int]) -> None:
            scratch, rights = Scratch(lib, x), [right[span].T for span in spans]
            for i in tasks:
                rows = left[spans[i]]
                for j in range(i, len(spans)):
                    tile, a, b = scratch.tiles(len(rows), rights[j].shape[1])
                    lib.matmul(rows, rights[j], out=tile)
                    shift(kernel, tile, x.shape[1])
                    lib.finish(kernel, tile, a, b)
                    lib.copy(k[spans[i], spans[j]], tile)
                    if j > i:
                        lib.copy(k[spans[j], spans[i]], tile.T)

        self.share(variant.pooled, len(spans), strips if variant.layout == "strips" else symmetric)
        return result

    def product(self, variant: Variant, kernel: str, x: Array, v: Array) -> Array:
        """Return K(x, x)·v, computing each symmetric pair of tiles once and storing none."""
        left, right = map(torch.from_numpy, operands(kernel, x))
        spans = spans_of(len(x), variant.edge)
        rights = [right[span].T for span in spans]
        vectors = torch.from_numpy(v)
        if variant.by_rows:
            vectors = vectors.T.contiguous().T
        add: Any = torch.Tensor.addmm_
        if v.shape[1] == 1 and not variant.by_rows:
            vectors, add = vectors[:, 0], torch.Tensor.addmv_
        blocks = [vectors[span] for span in spans]

        def symmetric(tasks: Iterable[int]) -> torch.Tensor:
            scratch, total = Scratch(Torch, x), torch.zeros_like(vectors)
            sums = [total[span] for span in spans]
            with torch.inference_mode():
                for i in tasks:
                    rows = left[spans[i]]
                    for j in range(i, len(spans)):
                        tile, a, b = scratch.tiles(rows.shape[0], rights[j].shape[1])
                        torch.mm(rows, rights[j], out=tile)
                        shift(kernel, tile, x.shape[1])
                        Torch.finish(kernel, tile, a, b)
                        add(sums[i], tile, blocks[j])
                        if j > i:
                            add(sums[j], tile.T, blocks[i])
            return total

        return torch.stack(self.share(variant.pooled, len(spans), symmetric)).sum(0).numpy().reshape(v.shape)


def spans_of(n: int, edge: int) -> list[slice]:
    return [slice(start, min(n, start + edge)) for start in range(0, n, edge)]


class Scratch:
    """One thread's tiles, allocated once for each shape."""

    def __init__(self, lib: Any, like: Array) -> None:
        self.lib, self.dtype = lib, like.dtype
        self.made: dict[tuple[int, int], list[Tensor]] = {}

    def tiles(self, rows: int, cols: int) -> list[Tensor]:
        if (rows, cols) not in self.made:
            self.made[rows, cols] = [self.lib.wrap(np.empty((rows, cols), self.dtype)) for _ in range(3)]
        return self.made[rows, cols]
