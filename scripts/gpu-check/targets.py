"""The work that is timed, and what kgpu aims for on an H100."""

from __future__ import annotations

from typing import NamedTuple


class Case(NamedTuple):
    """Work with exp(−r²) on n points from the unit sphere in d dimensions."""

    work: str  # gram, apply or eig
    precision: str
    n: int
    d: int
    width: int = 0  # columns of V, or eigenpairs

    def __str__(self) -> str:
        what = {"gram": "Gram", "apply": f"K·V, {self.width} col.", "eig": f"Top {self.width}"}[self.work]
        return f"{what}, N={self.n}, d={self.d}, {self.precision}"


class Target(NamedTuple):
    """Either the least speed-up over the best peer, or the most seconds."""

    case: Case
    speedup: float = 0
    seconds: float = 0


class Timing(NamedTuple):
    """The best time of one arrangement of a case, whose answer was checked."""

    who: str
    case: Case
    seconds: float
    how: str


def targets(rehearsal: bool) -> list[Target]:
    square, long, huge = (256, 400, 500) if rehearsal else (32768, 200_000, 1_000_000)
    precisions = ("f64", "f32")
    return [
        *(Target(Case("gram", p, square, d), speedup=1.5 if d <= 128 else 1.2) for p in precisions for d in (3, 32, 128, 784)),
        *(Target(Case("apply", p, long, d, b), speedup=4) for p in precisions for d in (3, 32) for b in (1, 16)),
        Target(Case("apply", "f32", huge, 3, 1), seconds=0.2),
        Target(Case("eig", "f64", huge, 3, 25), seconds=20),
    ]
