"""Times one library on a list of cases, and prints a line of JSON for each arrangement.

    peers.py PyTorch|torch.compile|CuPy|JAX cuda|cpu CASES

Every case gets its likeliest arrangement before any gets a second, so the
caller may end this program when its time is up.
"""

from __future__ import annotations

import importlib
import json
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import Any

from check import UNAVAILABLE
from targets import Case
from variants import Problem, Work, compiled, fused, in_place

Variants = dict[str, Callable[[Problem], Work]]
PROBES = 8
TOLERANCE = {"f64": 1e-11, "f32": 5e-5}  # TF32 misses this


def tiled(case: Case) -> Variants:
    counts = (25, 50, 10, 100) if case.work == "apply" else (8, 16, 4, 1) if case.d > 32 else (1, 16, 8, 4)
    return {f"{parts}×{parts} tiles in place": partial(in_place, parts=parts) for parts in counts}


def fusing(case: Case, jit: Any) -> Variants:
    return {"one fused kernel": partial(fused, parts=25 if case.work == "apply" else 1, jit=jit)} if case.d <= 4 else {}


def compiling(case: Case, jit: Any) -> Variants:
    counts = (25, 10) if case.work == "apply" else (4, 1) if case.d > 32 else (1,)
    return {f"{parts}×{parts} compiled tiles": partial(compiled, parts=parts, jit=jit) for parts in counts}


def wall_clock(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Torch:
    def __init__(self, device: str) -> None:
        self.xp: Any = importlib.import_module("torch")
        self.version, self.device = self.xp.__version__, device
        self.xp.set_float32_matmul_precision("highest")
        self.xp.zeros(1, device=device)

    def put(self, array: Any) -> Any:
        return self.xp.from_numpy(array).to(self.device)

    def variants(self, case: Case) -> Variants:
        return tiled(case)

    def seconds(self, work: Work) -> float:
        if self.device == "cpu":
            return wall_clock(work)
        start, end = (self.xp.cuda.Event(enable_timing=True) for _ in range(2))
        self.xp.cuda.synchronize()
        start.record()
        work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3


class TorchCompile(Torch):
    def jit(self, function: Any, mode: str = "default") -> Any:
        self.xp.compiler.reset()  # after a few shapes it would stop compiling
        options = {"backend": "aot_eager"} if self.device == "cpu" else {"mode": mode}
        return self.xp.compile(function, fullgraph=True, dynamic=False, **options)

    def variants(self, case: Case) -> Variants:
        tuned = compiling(case, partial(self.jit, mode="max-autotune-no-cudagraphs"))
        return fusing(case, self.jit) | compiling(case, self.jit) | {f"{how}, autotuned": way for how, way in tuned.items()}


class CuPy:
    """CuPy has no CPU mode, so a rehearsal runs the same arrangements on NumPy."""

    def __init__(self, device: str) -> None:
        self.real = device == "cuda"
        self.xp: Any = importlib.import_module("cupy" if self.real else "numpy")
        self.version = f"{self.xp.__name__} {self.xp.__version__}"
        self.put = self.xp.asarray
        self.xp.zeros(1)

    def variants(self, case: Case) -> Variants:
        jit = self.xp.fuse if self.real else lambda function: function
        return (fusing(case, jit) if case.width <= 1 else {}) | tiled(case)  # it fuses one sum at most

    def seconds(self, work: Work) -> float:
        if not self.real:
            return wall_clock(work)
        start, end = self.xp.cuda.Event(), self.xp.cuda.Event()
        self.xp.cuda.Device().synchronize()
        start.record()
        work()
        end.record()
        end.synchronize()
        return float(self.xp.cuda.get_elapsed_time(start, end)) / 1e3


class Jax:
    """JAX shows no device events. Its time is the host's, less that of an empty call."""

    def __init__(self, device: str) -> None:
        self.jax: Any = importlib.import_module("jax")
        self.jax.config.update("jax_enable_x64", True)
        self.jax.config.update("jax_default_matmul_precision", "highest")
        self.jax.config.update("jax_default_device", self.jax.devices(device)[0])
        self.xp: Any = importlib.import_module("jax.numpy")
        self.version, self.put = self.jax.__version__, self.jax.device_put
        nothing, one = self.jax.jit(lambda x: x + 1), self.xp.ones(1)
        self.latency = min(wall_clock(lambda: nothing(one).block_until_ready()) for _ in range(20))

    def variants(self, case: Case) -> Variants:
        return fusing(case, self.jax.jit) | compiling(case, self.jax.jit)

    def seconds(self, work: Work) -> float:
        return max(wall_clock(lambda: self.jax.block_until_ready(work())) - self.latency, 1e-6)


class Inputs:
    """A case on the device, with some rows of its answer from NumPy in float64."""

    def __init__(self, library: Any, case: Case) -> None:
        np: Any = importlib.import_module("numpy")
        self.np, dtype, random = np, {"f64": np.float64, "f32": np.float32}[case.precision], np.random.default_rng(0)
        x = random.standard_normal((case.n, case.d))
        x /= np.linalg.norm(x, axis=1, keepdims=True)
        self.probes = [i * (case.n - 1) // (PROBES - 1) for i in range(PROBES)]
        self.exact = np.exp(2 * x[self.probes] @ x.T - 2)
        self.bound = TOLERANCE[case.precision]

        left, right, v = 2 * x, x, None
        if case.work == "apply":
            v = random.standard_normal((case.n, case.width) if case.width > 1 else case.n)
            self.exact, self.bound = self.exact @ v, self.bound * math.sqrt(case.n)
        if v is not None and case.d % 4 == 0:  # −r² = 2t − 2, and the constant can go into V
            v = v * math.exp(-2)
        else:  # or into one more coordinate, with zeros to keep the rows aligned
            extra = np.zeros((case.n, 4 - case.d % 4))
            extra[:, 0] = 1
            left, right = np.hstack([left, -2 * extra]), np.hstack([right, extra])
        self.problem = Problem(library.xp, *(a if a is None else library.put(a.astype(dtype)) for a in (left, right, v)))

    def check(self, blocks: list[Any]) -> None:
        height = len(blocks[0])
        got = self.np.array([blocks[row // height][row % height].tolist() for row in self.probes])
        error = abs(got - self.exact).max()
        if not error <= self.bound:
            raise ArithmeticError(f"the answer is off by {error:.2g}, over the bound of {self.bound:.2g}")


def measure(library: Any, inputs: Inputs, arrange: Callable[[Problem], Work]) -> float:
    """Return the best of up to five runs, after one that compiles and is checked."""
    work = arrange(inputs.problem)
    inputs.check(work())
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.2:
        times.append(library.seconds(work))
    return min(times)


def main() -> int:
    name, device, listed = sys.argv[1:]
    cases = [Case(*case) for case in json.loads(listed)]
    kind = {"PyTorch": Torch, "torch.compile": TorchCompile, "CuPy": CuPy, "JAX": Jax}[name]
    try:
        library: Any = kind(device)
    except Exception as error:  # noqa: BLE001  # each has its own error for a missing GPU
        print(" ".join(repr(error).split()), file=sys.stderr)
        return UNAVAILABLE
    rounds = zip_longest(*([(case, *variant) for variant in library.variants(case).items()] for case in cases))
    plan = [entry for entries in rounds for entry in entries if entry]
    print(json.dumps({"version": library.version, "planned": len(plan)}), flush=True)
    inputs: dict[Case, Inputs] = {}
    for case, how, arrange in plan:
        record: dict[str, Any] = {"case": case, "how": how}
        try:
            if case not in inputs:
                inputs[case] = Inputs(library, case)
            record["seconds"] = measure(library, inputs[case], arrange)
        except Exception as error:  # noqa: BLE001  # such as a tile too large for this card
            record["error"] = repr(error)[:400]
        print(json.dumps(record, ensure_ascii=False), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
