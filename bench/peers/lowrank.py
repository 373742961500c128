"""The largest eigenvalues of exp(x·y) on the sphere: by scikit-learn's Nystroem, and by an exact expansion."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import sklearn
import torch
from scipy.linalg import svdvals
from scipy.linalg.lapack import dgeqrt
from scipy.special import spherical_in
from sklearn.kernel_approximation import Nystroem
from sklearn.utils.extmath import randomized_svd
from tuned import Array, Machine

# From the features and the number wanted to the squares of the singular values, largest first.
Route = Callable[[Nystroem, Array, int], Array]
BLOCKS = (1024, 4096, 16384)


def by_nystroem(route: Route, x: Array, rank: int, top: int) -> Array:
    """On the sphere, exp(x·y) is e·exp(−‖x−y‖²/2)."""
    with sklearn.config_context(assume_finite=True):
        features = Nystroem(gamma=0.5, n_components=rank, random_state=0).fit(x)
        return np.e * route(features, x, top)[:top]


def over_blocks(machine: Machine, rows: int, x: Array, do: Callable[[slice], Any]) -> list[Any]:
    """Work on x in blocks that stay in cache, a thread each. The results are in no order."""

    def work(tasks: Iterable[int]) -> list[Any]:
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return [do(slice(i * rows, (i + 1) * rows)) for i in tasks]

    return [part for parts in machine.share(True, -(-len(x) // rows), work) for part in parts]


def triangle_by_lapack(a: Array) -> Array:
    return np.triu(dgeqrt(min(32, *a.shape), a, overwrite_a=True)[0][: a.shape[1]])


def triangle_by_torch(a: Array) -> Array:
    """Unlike SciPy's dgeqrt, this lets other threads run."""
    return torch.linalg.qr(torch.from_numpy(a), mode="r").R.numpy()


def svd_routes(machine: Machine) -> dict[str, Route]:
    """Return ways that never form FᵀF, where F holds the features."""

    def tall(triangle: Callable[[Array], Array], rows: int, features: Nystroem, x: Array, _: int) -> Array:
        triangles = over_blocks(machine, rows, x, lambda block: triangle(features.transform(x[block])))
        return svdvals(triangle_by_lapack(np.vstack(triangles)), check_finite=False) ** 2

    def randomized(features: Nystroem, x: Array, top: int) -> Array:
        f = np.empty((len(x), features.n_components))
        over_blocks(machine, BLOCKS[1], x, lambda block: np.copyto(f[block], features.transform(x[block])))
        # These are about the cheapest settings whose error is below that of the features.
        return randomized_svd(f, top, n_oversamples=24, n_iter=2, flip_sign=False, random_state=0)[1] ** 2

    routes: dict[str, Route] = {"svdvals": lambda features, x, _: svdvals(features.transform(x), overwrite_a=True, check_finite=False) ** 2}
    routes["randomized_svd"] = randomized
    for name, triangle in (("dgeqrt", triangle_by_lapack), ("PyTorch", triangle_by_torch)):
        routes |= {f"QR by {name} in blocks of {rows}, then svdvals": partial(tall, triangle, rows) for rows in BLOCKS}
    return routes


def square_routes(machine: Machine) -> dict[str, Route]:
    """Return ways through FᵀF, which is half the work of a QR."""

    def squared(rows: int, features: Nystroem, x: Array, _: int) -> Array:
        return np.linalg.eigvalsh(sum(over_blocks(machine, rows, x, lambda block: (f := features.transform(x[block])).T @ f)))[::-1]

    return {f"FᵀF in blocks of {rows}, then eigvalsh": partial(squared, rows) for rows in BLOCKS}


def by_harmonics(machine: Machine, x: Array, top: int) -> Array:
    """Use exp(t) = Σ (2n+1)·iₙ(1)·Pₙ(t), and the addition theorem. Degrees above 15 add under 1e-17 to an entry."""
    degrees = 16
    weights = np.sqrt((2 * np.arange(degrees) + 1) * spherical_in(np.arange(degrees), 1.0))

    def square(block: slice) -> Array:
        a, b, z = np.ascontiguousarray(x[block].T)
        features, sectoral = [], np.ones(len(z), complex)
        for m in range(degrees):
            if m > 0:
                sectoral = sectoral * (a + 1j * b) * np.sqrt(1 if m == 1 else 1 - 0.5 / m)
            before, now = np.zeros(1), np.stack([sectoral.real, sectoral.imag][: 2 if m else 1])
            for n in range(m, degrees):  # Schmidt's semi-normalised harmonics
                features.append(weights[n] * now)
                before, now = now, ((2 * n + 1) * z * now - np.sqrt(n * n - m * m) * before) / np.sqrt((n + 1) ** 2 - m * m)
        f = np.vstack(features)
        return f @ f.T

    return np.linalg.eigvalsh(sum(over_blocks(machine, 16384, x, square)))[::-1][:top]
