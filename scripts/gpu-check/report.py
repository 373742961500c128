"""The report, in Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from steps import Step
from targets import Case, Target, Timing

LOG_LINES = 80
GO_TEST_CHATTER = re.compile("=== [A-Z]+ | +--- PASS")  # it would crowd out a failure


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in (header, ["---"] * len(header), *rows))
    return "\n".join("| " + " | ".join(row) + " |" for row in cells)


def milliseconds(timing: Timing | None) -> str:
    return f"{1e3 * timing.seconds:.2f}" if timing else ""


def best(timings: Iterable[Timing], case: Case) -> Timing | None:
    return min((t for t in timings if t.case == case), key=lambda t: t.seconds, default=None)


def judge(target: Target, timings: Sequence[Timing]) -> list[str]:
    """Return a row of the table of targets."""
    ours = best((t for t in timings if t.who == "kgpu"), target.case)
    peer = best((t for t in timings if t.who != "kgpu"), target.case)
    speedup = peer.seconds / ours.seconds if ours and peer else 0
    if ours and target.seconds:
        verdict = "met" if ours.seconds <= target.seconds else "missed"
    elif speedup:
        verdict = "met" if speedup >= target.speedup else "missed"
    else:
        verdict = "no peer" if ours else "not timed"
    goal = f"≤ {1e3 * target.seconds:g} ms" if target.seconds else f"≥ {target.speedup:g}×"
    return [str(target.case), milliseconds(ours), milliseconds(peer), peer.who if peer else "", f"{speedup:.2f}×" if speedup else "", goal, verdict]


def log(step: Step) -> str:
    """Return the start and the end of what a step printed, as a code block."""
    lines = [line for line in step.log if not GO_TEST_CHATTER.match(line)]
    if len(lines) > 2 * LOG_LINES:
        lines = [*lines[:LOG_LINES], f"[{len(lines) - 2 * LOG_LINES} lines left out]", *lines[-LOG_LINES:]]
    return "\n".join("    " + line for line in lines)


def render(preface: str, steps: Sequence[Step], targets: Sequence[Target], timings: Sequence[Timing]) -> str:
    verdicts = [step.verdict for step in steps]
    winners = (best((t for t in timings if t.who == who), target.case) for target in targets for who in dict.fromkeys(t.who for t in timings))
    parts = [
        "# kgpu on this machine",
        preface,
        "Steps: " + ", ".join(f"{verdicts.count(v)} {v}" for v in sorted(set(verdicts))) + ".",
        table(["Step", "Verdict", "Seconds", "Remark"], ([s.name, s.verdict, f"{s.seconds:.0f}", s.remark] for s in steps)),
        "## Targets",
        "The targets are set for an H100. A miss is no failure.",
        "For every library, the times of Gram and K·V leave out allocation and copies to or from the host.",
        "kgpu writes K in blocks to two buffers in turn, and never holds all of K on the card. The peers write all of it.",
        table(["Work", "kgpu, ms", "Best peer, ms", "Peer", "Speed-up", "Target", "Verdict"], (judge(t, timings) for t in targets)),
        "## The best of each library",
        table(["Work", "Library", "ms", "How"], ([str(t.case), t.who, milliseconds(t), t.how] for t in winners if t)),
        "## Logs",
        *(f"### {step.name}\n\n{log(step)}" for step in steps if step.log),
    ]
    return "\n\n".join(parts) + "\n"
