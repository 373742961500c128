"""Times the Python peers for bench/compare: one JSON request a line in, one reply a line out."""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import dense
import matrices
import numpy as np
import scipy
import sklearn
import torch
from lowrank import by_harmonics, by_nystroem, square_routes, svd_routes
from process import Learner
from scipy.linalg.blas import dsymv
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.decomposition import PCA, KernelPCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels
from tuned import LIBRARIES, Array, Machine, Variant, gram_variants, product_variants

# Variants are first tried on this many points, which are still far too many for the cache.
TRIAL_POINTS = {"gram": 4096, "apply": 8192, "nystroem": 100_000}
SECOND_TRIALS = 4
FINALISTS = 2


@dataclass
class Request:
    """Mirrors pythonRequest in bench/compare."""

    peer: str
    work: str
    kernel: str
    x: str
    v: str
    shape: list[int] | None
    top: int
    rank: int
    tolerance: float
    ridge: float
    probes: list[int]
    step: int


def timed(compute: Callable[[], Any]) -> tuple[float, Any]:
    """Time compute, then wait until the libraries' threads stop spinning."""
    start = time.perf_counter()
    result = compute()
    seconds = time.perf_counter() - start
    for _ in range(100):
        busy = time.process_time()
        time.sleep(0.01)
        if time.process_time() - busy < 0.001:
            break
    return seconds, result


class Worker:
    def __init__(self, threads: int) -> None:
        self.machine = Machine(threads)
        self.chosen: dict[tuple[object, ...], Variant] = {}
        self.routes: dict[tuple[str, int], str] = {}
        self.ways: dict[tuple[object, ...], str] = {}

    def tuned(self, work: str, libraries: list[str], kernel: str, x: Array, v: Array) -> tuple[Variant, Callable[[], Array]]:
        """Return the fastest variant for these inputs, and a call of it."""

        def call(variant: Variant, n: int) -> Array:
            if work == "gram":
                return self.machine.gram(variant, kernel, x[:n])
            return self.machine.product(variant, kernel, x[:n], v[:n])

        def ranked(variants: list[Variant], n: int) -> list[Variant]:
            for variant in variants:
                times[variant, n].append(timed(partial(call, variant, n))[0])
            return sorted(variants, key=lambda variant: min(times[variant, n]))

        times: dict[tuple[Variant, int], list[float]] = defaultdict(list)
        key = (work, *libraries, kernel, x.shape, x.dtype, v.shape)
        if key not in self.chosen:
            variants = [each for name in libraries for each in gram_variants(name)] if work == "gram" else product_variants()
            call(variants[0], TRIAL_POINTS[work])  # warms up, so that the first is not at a loss
            variants = ranked(variants, TRIAL_POINTS[work])
            variants = ranked(variants[:SECOND_TRIALS], TRIAL_POINTS[work])
            self.chosen[key] = ranked(variants[:FINALISTS], len(x))[0]
        return self.chosen[key], partial(call, self.chosen[key], len(x))

    def nystroem(self, r: Request, x: Array) -> tuple[str, Callable[[], Array]]:
        """Return the fastest route from the features to the values, and a call of it."""
        routes = (svd_routes if r.peer.endswith("SVD") else square_routes)(self.machine)
        trial = x[: TRIAL_POINTS["nystroem"]]

        def seconds(name: str) -> float:
            return timed(partial(by_nystroem, routes[name], trial, r.rank, r.top))[0]

        key = r.peer, len(trial)
        if key not in self.routes:
            self.routes[key] = min(sorted(routes, key=seconds)[:SECOND_TRIALS], key=lambda name: min(seconds(name), seconds(name)))
        return self.routes[key], partial(by_nystroem, routes[self.routes[key]], x, r.rank, r.top)

    def contestant(self, r: Request) -> tuple[object, Callable[[], Array]]:
        """Return a description of the peer, and the call to time."""
        x = np.load(r.x)
        v = np.load(r.v).astype(x.dtype) if r.v else np.empty(0)
        if r.peer in LIBRARIES:
            return self.tuned(r.work, [r.peer], r.kernel, x, v)
        if r.peer == "dsyevd":
            return r.peer, dense.dsyevd(x, vectors=r.work != "values")
        if r.peer == "harmonics":
            return r.peer, lambda: by_harmonics(self.machine, x, r.top)
        if r.peer.startswith("Nystroem"):
            return self.nystroem(r, x)
        if r.work == "pca" and r.kernel == "linear":
            # With far more points than pixels, this is its fastest solver.
            return "PCA, covariance_eigh", lambda: PCA(r.top, svd_solver="covariance_eigh").fit_transform(x)
        if r.work == "gram":
            return "pairwise_kernels", lambda: pairwise_kernels(x, metric=r.kernel, gamma=1.0)
        if r.work == "fit":
            return "KernelRidge", lambda: KernelRidge(alpha=r.ridge, kernel=r.kernel, gamma=1.0).fit(x, v).dual_coef_
        if r.work == "pca":
            # Left to itself, KernelPCA takes a far slower dense solver from ten components on.
            pca = KernelPCA(r.top, kernel=r.kernel, gamma=1.0, eigen_solver="arpack", tol=r.tolerance, random_state=0)
            return "KernelPCA, arpack", lambda: pca.fit_transform(x)
        variant, gram = self.tuned("gram", list(LIBRARIES), r.kernel, x, v)
        return f"K by {variant.library}, {variant}", lambda: top_values(gram(), r)

    def job(self, r: Request) -> tuple[tuple[object, ...], matrices.Job]:
        """Return work that makes no product with K, and a key that tells it from others."""
        x = np.load(r.x)
        key = r.peer, r.work, x.shape, x.sum()
        a = matrices.unpack(x, *r.shape) if r.shape else x
        if r.work == "laplacian":
            return key, matrices.laplacian(self.machine, a, r.top, r.tolerance, reorder=r.peer != "eigsh")
        if r.work == "neighbors":
            return key, matrices.neighbors(x, r.top)
        if r.work == "embedding":
            return key, matrices.embedding(x, float(r.kernel.partition("gamma=")[2] or 1), r.top, r.tolerance)
        return key, matrices.svd(a, r.top, r.tolerance)

    def fastest_right(self, r: Request) -> dict[str, object]:
        """On its first turn a job tries each way, and it then keeps to the fastest that meets the tolerance."""
        key, job = self.job(r)
        right = []
        for way in [self.ways[key]] if key in self.ways else job.ways:
            seconds, result = timed(job.ways[way])
            try:
                right.append((seconds, way, job.check(result).tolist()))
            except matrices.InaccurateError as error:
                print(f"{way} is left out: {error}", file=sys.stderr)
        seconds, self.ways[key], digest = min(right)
        return {"seconds": seconds, "variant": self.ways[key], "digest": digest}

    def answer(self, r: Request) -> dict[str, object]:
        if r.work in ("laplacian", "neighbors", "embedding", "svd"):
            return self.fastest_right(r)
        if r.work == "gp":
            learner = Learner(np.load(r.x), r.top)
            return {"seconds": timed(learner.fit)[0], "digest": learner.digest()}
        if r.peer == "dgemm":
            _, (seconds, product) = timed(lambda: dense.dgemm(np.load(r.x), r.work))
            return {"seconds": seconds, "digest": product[r.probes].ravel().tolist()}
        variant, compute = self.contestant(r)
        seconds, result = timed(compute)
        if r.work == "gram":
            result = result[r.probes, :: r.step]
        elif r.work in ("apply", "fit"):
            result = result[r.probes]
        elif r.work == "pca":
            result = np.square(result, dtype=float).sum(0)
        return {"seconds": seconds, "variant": str(variant), "digest": result.ravel().tolist()}


def top_values(k: Array, r: Request) -> Array:
    """Return the largest eigenvalues, having found the vectors too."""
    operator: object = k
    if r.peer == "eigsh-dsymv":  # k.T is in Fortran order, so nothing is copied
        operator = LinearOperator(k.shape, lambda v: dsymv(1.0, k.T, v.ravel(), lower=1), dtype=k.dtype)
    values, _ = eigsh(operator, r.top, which="LA", tol=r.tolerance, rng=0)
    return np.sort(values)[::-1]


def versions(machine: Machine) -> str:
    blas = {
        " ".join(info[key] for key in ("internal_api", "version", "architecture") if info.get(key))
        for info in machine.controller.info()
        if info["user_api"] == "blas"
    }
    return (
        f"NumPy {np.__version__}, PyTorch {torch.__version__}, SciPy {scipy.__version__}, "
        f"scikit-learn {sklearn.__version__}, on {' and '.join(sorted(blas))}"
    )


def main() -> None:
    worker = Worker(int(sys.argv[1]))
    print(json.dumps(versions(worker.machine)), flush=True)
    for line in sys.stdin:
        print(json.dumps(worker.answer(Request(**json.loads(line))), allow_nan=False), flush=True)


if __name__ == "__main__":
    main()
