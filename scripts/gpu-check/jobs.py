"""Whole commands as a user runs them, timed from start to exit, and checked in plain Python."""

from __future__ import annotations

import json
import math
import zipfile
from array import array
from pathlib import Path
from typing import Any

from steps import Failed, Step

HEADER = ["Command", "`--device`", "Ran on", "Seconds"]
DIRECT = ("--product", "direct")  # A low-rank product would leave the GPU little to do.
Point = list[float]


def read(path: Path) -> list[Point]:
    return [[float(cell) for cell in line.split(",")] for line in path.read_text().splitlines()]


def kernel_sum(gamma: float, at: Point, points: list[Point], weights: Any) -> float:
    return math.fsum(w * math.exp(-gamma * math.dist(at, point) ** 2) for point, w in zip(points, weights))


def expect(what: str, got: float, want: float, bound: float) -> None:
    if not abs(got - want) <= bound:
        raise Failed(f"{what} is {got}, not {want}")


def ends(n: int) -> tuple[int, ...]:
    return 0, n // 2, n - 1


class Jobs:
    """Commands on points from the unit sphere in three dimensions, and a row of the report for each."""

    def __init__(self, kgpu: Path, device: str, directory: Path, small: int, large: int) -> None:
        self.kgpu, self.device, self.directory, self.small, self.large = kgpu, device, directory, small, large
        self.rows: list[list[str]] = []

    def sample(self, step: Step, n: int, seed: int = 0) -> tuple[Path, list[Point]]:
        path = self.directory / f"x{n}-{seed}.csv"
        step.run(self.kgpu, "sample", "--dim", 3, "--n", n, "--seed", seed, "-o", path).checked()
        return path, read(path)

    def run(self, step: Step, title: str, device: str, *args: object, cold: bool = False) -> Any:
        """With cold, the driver has no compiled kernel to reuse, as on a machine's first run."""
        output = step.run("env", f"CUDA_CACHE_DISABLE={int(cold)}", self.kgpu, *args, *DIRECT, "--device", device, "--json")
        result = json.loads(output.checked())
        if device != "auto" and not result["device"].startswith(device):
            raise Failed(f"{title} ran on {result['device']}")
        self.rows.append([title, device + (", first run" if cold else ""), result["device"], f"{output.seconds:.2f}"])
        return result

    def fit(self, step: Step) -> str:
        """Without its preconditioner, cg would need far more than the iterations that it is allowed."""
        gamma, ridge, n = 10, 0.1, self.large
        (x, points), (new, new_points) = self.sample(step, n), self.sample(step, n // 2, seed=1)
        y, model, f = (self.directory / name for name in ("y.csv", "model.npz", "f.csv"))
        values = [math.sin(3 * a) + b * c for a, b, c in points]
        y.write_text("".join(f"{value}\n" for value in values))
        options = ["-k", f"rbf:gamma={gamma}", "--ridge", ridge, "--solver", "cg", "--max-iterations", 40]
        result = self.run(step, f"`fit --solver cg`, N={n:,}", self.device, "fit", x, y, *options, "-o", model)
        with zipfile.ZipFile(model) as arrays:
            alpha = array("d", arrays.read("coefficients.npy")[-8 * n :])
        for i in ends(n):
            expect(f"row {i + 1} of (K + R·I)·α", kernel_sum(gamma, points[i], points, alpha) + ridge * alpha[i], values[i], 1e-8)
        self.run(step, f"`predict` at {n // 2:,} points", self.device, "predict", model, new, "-o", f)
        predictions = read(f)
        for i in ends(n // 2):
            expect(f"prediction {i + 1}", predictions[i][0], kernel_sum(gamma, new_points[i], points, alpha), 1e-8)
        return f"{result['iterations']} iterations to a residual of {result['residual']:.0e}; three rows of each are right"

    def pca(self, step: Step) -> str:
        picks = []
        for n in (self.small, self.large):
            (x, points), z = self.sample(step, n), self.directory / "z.csv"
            for device, cold in [(self.device, False), ("auto", False), *([("auto", True)] if n == self.large else []), ("cpu", False)]:
                z.unlink(missing_ok=True)
                result = self.run(step, f"`pca --top 8`, N={n:,}", device, "pca", x, "-k", "rbf", "--top", 8, "-o", z, cold=cold)
                check_component(points, result["values"][0], [row[0] for row in read(z)])
                if device == "auto" and not cold:
                    picks.append(f"{result['device']} at N={n:,}")
        return "the first component is right; auto took " + " and ".join(picks)


def check_component(points: list[Point], value: float, z: list[float]) -> None:
    """Check the first component of exp(−r²): centring leaves K·z − λ·z constant, and ‖z‖² = λ."""
    n = len(points)
    mercer = math.exp(-2) * (2 * math.cosh(2) - math.sinh(2)) / 4  # the eigenvalue of the harmonics of degree 1
    expect("λ/N", value / n, mercer, 3 * mercer / math.sqrt(n))
    expect("‖z‖²", math.fsum(c * c for c in z), value, 1e-8 * value)
    first, *others = (kernel_sum(1, points[i], points, z) - value * z[i] for i in ends(n))
    for other in others:
        expect("a row of K·z − λ·z", other, first, 1e-9 * value**1.5)
