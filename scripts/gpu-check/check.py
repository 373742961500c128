"""Checks and times kgpu on this machine's first GPU, and writes a report and a log.

The exit status is 1 if a step failed. This needs Python 3.9 and no packages.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import platform
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import counters
from jobs import DIRECT, Jobs
from peers import UNAVAILABLE
from report import Findings, full_log, render
from steps import (
    CutShort,
    Failed,
    OutOfTime,
    Output,
    Skipped,
    Stage,
    Step,
    run_all,
    toolkit,
)
from targets import Case, Timing, targets

HERE = Path(__file__).resolve().parent
SLOW_PARTS = ("kernels", "shapes", "hard", "formulas")  # of the conformance suite: they compile the most modules
INITIALS = ("[a-d]", "e", "[f-n]", "[^a-n]")  # of kernel functions: they cut the slowest part in four
HOST_MEMORY = 24e9  # for the largest Gram matrix
CLOSING_SECONDS = 3  # to end the last programs and write the report


def memory(field: str) -> int:
    return next(1024 * int(line.split()[1]) for line in Path("/proc/meminfo").read_text().splitlines() if line.startswith(field + ":"))


def grow_memory(step: Step) -> None:
    """A virtual machine may start small and grow with use, and until then refuses a large array. Use what is free, while it grows."""
    held: list[bytes] = []
    waited = 0.0
    while memory("MemTotal") < HOST_MEMORY and waited < 3 and step.time_left() > 0:
        if memory("MemAvailable") > 1 << 30 and len(held) << 28 < HOST_MEMORY:
            held.append(b"x" * (1 << 28))
            waited = 0
        else:
            time.sleep(0.1)
            waited += 0.1


def leaves(outputs: Sequence[Output], verdict: str) -> list[str]:
    """Return the Go tests with a verdict that have no subtests."""
    found = [pair for output in outputs for pair in re.findall(r"^ *--- (\w+): (\S+)", output.stdout, re.MULTILINE)]
    return [name for (given, name), (_, following) in zip(found, [*found[1:], ("", "")]) if given == verdict and not following.startswith(name + "/")]


def tested(outputs: Sequence[Output]) -> str:
    """Judge runs of Go tests. A test that was skipped shows nothing, so it is no pass."""
    if failed := leaves(outputs, "FAIL"):
        raise Failed(f"{len(failed)} failed, first {failed[0]}")
    for output in sorted(outputs, key=lambda output: output.status is None):
        output.checked()
    passed, skipped = leaves(outputs, "PASS"), leaves(outputs, "SKIP")
    if not passed:
        raise Failed(f"no test ran; {len(skipped)} skipped")
    if skipped:
        raise CutShort(f"{len(passed)} passed, and {len(skipped)} skipped: {', '.join(skipped[:3])}")
    return f"{len(passed)} passed"


def records(output: Output) -> list[Any]:
    """Return the lines that peers.py printed, of which the first is about the library."""
    if output.status == UNAVAILABLE:
        raise Skipped(output.stderr.strip().rpartition("\n")[2])
    return [json.loads(line) for line in output.stdout.splitlines() if line.startswith('{"') and line.endswith("}")]


class Checks:
    """The steps, and what they find."""

    def __init__(self, rehearsal: bool, directory: Path) -> None:
        self.rehearsal, self.directory = rehearsal, directory
        self.device = "cpu" if rehearsal else "cuda"
        self.jobs = Jobs(HERE / "kgpu", self.device, directory, *((300, 1000) if rehearsal else (2000, 100_000)))
        self.found = Findings(targets(rehearsal), commands=self.jobs.rows)

    def stages(self) -> list[Stage]:
        """Correctness and kgpu's own times come first. A share is about the seconds that an H100 takes."""

        def alone(share: float, name: str, check: Callable[[Step], str], elastic: bool = False) -> Stage:
            return Stage(share, [Step(name, check)], elastic)

        sanitizers = [Step(f"compute-sanitizer {tool}", partial(self.sanitize, tool)) for tool in ("memcheck", "initcheck", "synccheck", "racecheck")]
        purego, gorgonia = (Step(f"Conformance, {binding}", partial(self.conformance, binding)) for binding in ("purego", "gorgonia"))
        return [
            alone(8, "Devices", self.devices),
            Stage(27, [Step("validate", self.validate), Step("Overflow", self.overflow), purego]),
            Stage(15, [gorgonia, *sanitizers]),  # with the modules that the driver has just compiled
            alone(8, "kgpu: K·V", partial(self.time_kgpu, "apply")),
            alone(20, "kgpu: Gram", partial(self.time_kgpu, "gram")),
            alone(18, "kgpu: eigenpairs", partial(self.time_kgpu, "eig")),
            alone(25, "Peer: PyTorch", partial(self.time_peer, "PyTorch")),
            alone(8, "Commands: fit, predict", self.jobs.fit),
            alone(16, "Commands: pca, auto", self.jobs.pca),
            alone(55, "Peer: torch.compile, compiling", self.compile_ahead, elastic=True),
            alone(35, "Peer: torch.compile", partial(self.time_peer, "torch.compile")),
            alone(35, "Peer: JAX", partial(self.time_peer, "JAX")),
            alone(20, "Peer: CuPy", partial(self.time_peer, "CuPy")),
            alone(35, "ncu", partial(counters.profile, HERE / "purego.test", self.found.kernels)),
            Stage(5, [Step("Conformance, long", self.long_conformance)], elastic=True, most=30),
        ]

    def kgpu(self, step: Step, *args: object) -> Any:
        return json.loads(step.run(HERE / "kgpu", *args, "--device", self.device, "--json").checked())

    def devices(self, step: Step) -> str:
        cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        self.found.machine["CPU"] = f"{cpu[1] if cpu else platform.machine()}, {len(os.sched_getaffinity(0))} threads"
        if shutil.which("nvidia-smi"):
            query = step.run("nvidia-smi", "--query-gpu=name,memory.total,clocks.max.sm,power.limit,driver_version", "--format=csv,noheader")
            self.found.machine["GPU"], _, self.found.machine["Driver"] = query.checked().partition("\n")[0].rpartition(", ")
        found = self.kgpu(step, "devices")["devices"]
        if not self.rehearsal:
            grow_memory(step)
        return "; ".join(f"{d['name']}: {d['reason']}" for d in found if d["name"].startswith(self.device) and d["available"])

    def validate(self, step: Step) -> str:
        n = 2000 if self.rehearsal else 100_000
        for run in (("-k", "exp", "--n", n), ("-k", "ntk", "--dim", 5, "--n", 4000, "--precision", "f32")):
            if (result := self.kgpu(step, "validate", *run, *DIRECT))["verdict"] != "pass":
                raise Failed(result["reason"])
        return f"eigenvalues agree with theory, at N={n:,} in f64 and N=4,000 in f32"

    def overflow(self, step: Step) -> str:
        return tested([step.run(HERE / "purego.test", "-test.v", "-test.run", "^TestHardwareLarge$")])

    def suite(self, step: Step, binding: str, long: bool) -> list[Output]:
        """Run the conformance suite in several processes, since the driver compiles on one thread."""
        tests = ["env", f"KGPU_LONG={long or ''}", HERE / f"{binding}.test", "-test.v"]
        if self.rehearsal:  # the interpreter is too slow for all of it
            quick = ["env", "KGPU_WORK=apply f32 100 3 1", *tests, "-test.short", "-test.run", "^TestHardware(SelfTest|Kernels|Work)$"]
            return step.run_together([quick, [*tests, "-test.run", "^TestHardwareConformance$/f32/^cancel$"]])
        apart = "|".join(SLOW_PARTS if long else (*SLOW_PARTS, "large"))  # the short suite has no large case
        commands: list[list[object]] = [] if long else [[*tests, "-test.run", "^TestHardwareSelfTest$"]]
        for p in ("f64", "f32"):
            for part in SLOW_PARTS:
                pieces = [f"/^{initial}" for initial in INITIALS] if part == "kernels" else [""]
                commands += [[*tests, "-test.run", f"^TestHardwareConformance$/{p}/^{part}${piece}"] for piece in pieces]
            commands.append([*tests, "-test.run", f"^TestHardwareConformance$/{p}", "-test.skip", f"^TestHardwareConformance$/{p}/^({apart})$"])
            if not long:
                commands.append([*tests, "-test.run", f"^TestHardwareKernels$//{p}"])
        return step.run_together(commands)

    def conformance(self, binding: str, step: Step) -> str:
        if self.rehearsal and binding == "gorgonia":
            raise Skipped("this binding cannot start without a driver")
        return tested(self.suite(step, binding, long=False))

    def long_conformance(self, step: Step) -> str:
        """Run as much of the suite's larger set of cases as the time allows."""
        if self.rehearsal:
            raise Skipped("too slow in the interpreter")
        outputs = self.suite(step, "purego", long=True)
        try:
            return tested(outputs)
        except OutOfTime:  # Go prints its verdicts at the end, but a test's complaint at once.
            if any(re.search(r"^ +(?!hardware_test)\w+\.go:\d+: ", output.stdout, re.MULTILINE) for output in outputs):
                raise Failed("a case failed before the time ran out") from None
            raise CutShort(f"{sum(output.stdout.count('=== RUN') for output in outputs)} cases begun in the time, with no failure") from None

    def sanitize(self, tool: str, step: Step) -> str:
        # The tests make some driver calls fail on purpose, and check the others.
        options = ["--tool", tool, "--error-exitcode", 1, "--report-api-errors", "no"]
        command = [toolkit("compute-sanitizer"), *options, HERE / "purego.test", "-test.short", "-test.v", "-test.run"]
        outputs = step.run_together([[*command, f"^TestHardwareKernels$//{p}"] for p in ("f64", "f32")])
        remark = tested(outputs)
        if not all(re.search("SUMMARY: 0 (errors|hazards)", output.stdout + output.stderr) for output in outputs):
            raise Failed("the sanitizer gave no clean summary")
        return remark

    def bench(self, step: Step, cases: list[Case]) -> dict[Case, Any]:
        """Run cases that differ only in d and width with kgpu bench, which checks its answers."""
        first = cases[0]
        dims, widths = (",".join(map(str, sorted(set(values)))) for values in zip(*((c.d, c.width) for c in cases)))
        key = {"gram": None, "apply": "columns", "eig": "top"}[first.work]
        flags = ["--work", first.work, "-k", "rbf", "--precision", first.precision, "--n", first.n, "--dim", dims, *DIRECT]
        results = self.kgpu(step, "bench", *flags, *([f"--{key}", widths] if key else []))["results"]
        return {first._replace(d=r["d"], width=r.get(key, 0)): r for r in results}

    def time_kgpu(self, work: str, step: Step) -> str:
        cases = [target.case for target in self.found.targets if target.case.work == work]
        failures = []
        for (precision, n), batch in groupby(cases, lambda case: (case.precision, case.n)):
            try:
                results = self.bench(step, list(batch))
            except Failed as reason:
                failures.append(f"{precision}, N={n}: {reason}")
                continue
            for case, result in results.items():
                whole, on_device = result["seconds"], result["seconds" if self.rehearsal else "device_seconds"]
                self.found.timings.append(Timing("kgpu", case, whole if work == "eig" else on_device, host_to_host=whole))
                passes = f": {result['passes']} passes, whose kernels take {on_device:.3g} s" if work == "eig" else ""
        if failures:
            raise Failed("; ".join(failures))
        return f"{len(cases)} timed and checked{passes}"

    def peer_cases(self) -> list[Case]:
        return list(dict.fromkeys(case for target in self.found.targets if (case := target.reference())))

    def arrangements(self, step: Step, peer: str, cases: list[Case], *options: object) -> list[Any]:
        """Return a record of each arrangement in a peer's plan. That of one left untried has only its case and name.

        A failure ends peers.py. A new process takes the rest, and the likes of what failed go last.
        """
        command = [sys.executable, HERE / "peers.py", peer, self.device, json.dumps(cases), *options]
        output = step.run(*command)
        if not (lines := records(output)):
            output.checked()
        self.found.machine[peer.replace("torch.compile", "PyTorch")] = lines[0]["version"]
        plan, done = lines[0]["plan"], list[Any]()
        while lines:
            done += lines[1:]
            plan = plan[len(lines) - 1 :]
            if not plan or output.status is None:
                break
            (case, how), *plan = plan
            done.append({"case": case, "how": how, "failed": True})
            step.log.append(f"{Case(*case)}, {how}: exit status {output.status}")
            if not plan:
                break
            plan.sort(key=lambda entry: entry[1] == how)
            output = step.run(*command, "--plan", json.dumps(plan))
            lines = records(output) if output.status != UNAVAILABLE else []
        return done + [{"case": case, "how": how} for case, how in plan]

    def compile_ahead(self, step: Step) -> str:
        """Fill torch.compile's cache in several processes. What is left is compiled when it is timed."""
        products, grams = ([case for case in self.peer_cases() if case.work == work] for work in ("apply", "gram"))
        groups = [grams] if self.rehearsal else [grams, *([case] for case in products)]  # Gram matrices would not all fit the card at once
        with ThreadPoolExecutor(len(groups)) as pool:
            results = [r for rs in pool.map(lambda group: self.arrangements(step, "torch.compile", group, "--lock", self.directory / "lock"), groups) for r in rs]
        return f"{sum('spent' in r for r in results)} of {len(results)} arrangements compiled ahead"

    def time_peer(self, peer: str, step: Step) -> str:
        results = self.arrangements(step, peer, self.peer_cases(), "--patience", math.ceil(step.time_left() / 2))
        timings = [Timing(peer, Case(*r["case"]), r["seconds"], r["how"]) for r in results if "seconds" in r]
        self.found.timings += timings
        if not timings:
            raise Failed("no arrangement worked in the time")
        inexact, failed = (sum(key in r for r in results) for key in ("inexact", "failed"))
        untried = len(results) - len(timings) - inexact - failed
        remark = f"{len(timings)} arrangements timed and checked" + (f", {inexact} too inexact to count" if inexact else "")
        if failed or untried:
            raise CutShort(f"{remark}; {failed} failed, and {untried} were not reached")
        return remark


def chosen(stages: list[Stage], texts: list[str]) -> list[Stage]:
    """Keep the steps that have one of the texts in their names."""
    for text in texts:
        if not any(text.lower() in step.name.lower() for stage in stages for step in stage.steps):
            raise ValueError(f"no step has {text!r} in its name")
    kept = (replace(stage, steps=[step for step in stage.steps if any(text.lower() in step.name.lower() for text in texts)]) for stage in stages)
    return [stage for stage in kept if stage.steps]


def main(directory: Path) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("kgpu-gpu-report.md"), help="where to write; the log goes beside it (default: %(default)s)")
    parser.add_argument("--minutes", type=float, default=6, help="the most time for all steps together (default: %(default)s)")
    parser.add_argument("--only", nargs="+", action="extend", metavar="TEXT", help="run only the steps with a TEXT in their names")
    parser.add_argument("--rehearse", action="store_true", help="run small cases on the CPU, to try this script")
    args = parser.parse_args()
    checks, start = Checks(args.rehearse, directory), time.monotonic()
    try:
        stages = chosen(checks.stages(), args.only or [""])
    except ValueError as error:
        parser.error(str(error))
    if not CLOSING_SECONDS < 60 * args.minutes < math.inf:
        parser.error(f"--minutes must allow more than {CLOSING_SECONDS} seconds")
    if not (HERE / "VERSION").exists():
        parser.error("run the copy in the bundle that scripts/gpu-bundle builds")

    checks.found.preface = f"Written by the [GPU check](gpu-check.md) on {time.strftime('%Y-%m-%d')}. The targets and floors are those of an H100."
    if args.rehearse:
        checks.found.preface += " **A rehearsal on the CPU. Nothing here ran on a GPU, and the times mean nothing.**"
    checks.found.machine.update({"kgpu": (HERE / "VERSION").read_text().strip(), "Python": platform.python_version()})
    os.environ.update(KGPU_INTERPRET="1" if args.rehearse else "", KGPU_LONG="", KGPU_REQUIRE_GPU="1", NVIDIA_TF32_OVERRIDE="0")
    # Later steps reuse what has been compiled. A container may have its caches off, or no home to keep them in.
    os.environ.update(CUDA_CACHE_DISABLE="0", CUDA_CACHE_PATH=str(HERE / "cache"), CUDA_CACHE_MAXSIZE=str(1 << 30), TORCHINDUCTOR_CACHE_DIR=str(directory / "torch"))
    steps, log = [step for stage in stages for step in stage.steps], args.report.with_name(args.report.stem + "-log.txt")

    def write() -> None:
        args.report.write_text(render(steps, checks.found), encoding="utf-8")
        log.write_text(full_log(steps), encoding="utf-8")

    try:
        write()
    except OSError as error:
        parser.error(f"cannot write the report: {error}")
    for step in run_all(stages, 60 * args.minutes - CLOSING_SECONDS):
        write()
        line = f"{time.monotonic() - start:4.0f} s  {step.verdict:10}{step.name}: {step.remark}"
        print(line.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding), flush=True)
    print("The report is in", args.report, "and the log in", log)
    return int(any(step.verdict == "FAIL" for step in steps))


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(main(Path(scratch)))
    except KeyboardInterrupt:
        sys.exit(130)
