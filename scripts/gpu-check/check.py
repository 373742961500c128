"""Checks and times kgpu on this machine's first GPU, and writes one report.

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
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from report import render
from steps import Failed, OutOfTime, Skipped, Step, run_all
from targets import Case, Timing, targets

HERE = Path(__file__).resolve().parent
OVERFLOW_POINTS = 66000  # N² passes 2³², and the triangle 2³¹
UNAVAILABLE = 77  # the exit status of peers.py for a library that cannot run
PEER_SHARES = {"PyTorch": 30, "CuPy": 30, "JAX": 40, "torch.compile": 60}


class Checks:
    """The steps, and the timings that they gather."""

    def __init__(self, rehearsal: bool) -> None:
        self.rehearsal = rehearsal
        self.device = "cpu" if rehearsal else "cuda"
        self.targets = targets(rehearsal)
        self.timings: list[Timing] = []

    def steps(self) -> list[Step]:
        """Quick steps come first, since the later ones get the time that they leave."""
        return [
            Step("Devices", 15, self.devices),
            Step("validate", 15, self.validate),
            Step("N=66,000: K·V", 15, self.overflow_product),
            Step("N=66,000: stored K", 15, partial(self.overflow, "eig", 784, 1)),  # K is stored where it is dear
            Step("N=66,000: Gram", 20, partial(self.overflow, "gram", 8, 0)),
            Step("Large sizes", 15, lambda step: self.run_tests(step, "Large", HERE / "purego.test")),
            Step("Conformance, purego", 75, partial(self.conformance, "purego")),
            Step("Conformance, gorgonia", 35, partial(self.conformance, "gorgonia")),
            *(Step(f"compute-sanitizer {tool}", 15, partial(self.sanitize, tool)) for tool in ("memcheck", "initcheck", "synccheck", "racecheck")),
            Step("kgpu: K·V", 20, partial(self.time_kgpu, "apply")),
            Step("kgpu: Gram", 45, partial(self.time_kgpu, "gram")),
            Step("kgpu: eigenpairs", 35, partial(self.time_kgpu, "eig")),
            *(Step(peer, share, partial(self.time_peer, peer), elastic=True) for peer, share in PEER_SHARES.items()),
            Step("Conformance, long", 30, self.long_conformance, elastic=True),
        ]

    def kgpu(self, step: Step, *args: object) -> Any:
        return json.loads(step.run(HERE / "kgpu", *args, "--device", self.device, "--json").checked())

    def devices(self, step: Step) -> str:
        if shutil.which("nvidia-smi"):
            step.run("nvidia-smi", "--query-gpu=name,driver_version,memory.total,memory.used,clocks.max.sm,power.limit", "--format=csv")
        found = self.kgpu(step, "devices")["devices"]
        return "; ".join(f"{d['name']}: {d['reason']}" for d in found if d["name"].startswith(self.device) and d["available"])

    def validate(self, step: Step) -> str:
        n = 4000 if self.rehearsal else 100_000
        runs = [("-k", "exp", "--n", n), ("-k", "ntk", "--dim", 5, "--n", 4000, "--precision", "f32")]
        return ", ".join(self.kgpu(step, "validate", *run)["verdict"] for run in runs)

    def overflow_product(self, step: Step) -> str:
        """Sum exp(−r²) over the points i/1000 on a line, which is known in closed form.

        Padded with zeros, the same points reach the kernels for many dimensions.
        """
        n = 14000 if self.rehearsal else OVERFLOW_POINTS
        middle = 1000 * math.sqrt(math.pi)
        with tempfile.TemporaryDirectory() as directory:
            x, v, out = (Path(directory, name + ".csv") for name in ("x", "v", "out"))
            for d, columns in ((1, 1), (1, 2), (8, 2)):
                x.write_text("".join(f"{i / 1000}{',0' * (d - 1)}\n" for i in range(n)))
                v.write_text(f"1{',1' * (columns - 1)}\n" * n)
                self.kgpu(step, "apply", x, v, "-k", "rbf", "-o", out)
                rows = out.read_text().splitlines()
                for row, want in ((0, middle / 2 + 0.5), (n // 2, middle), (n - 1, middle / 2 + 0.5)):
                    if not all(math.isclose(float(got), want, rel_tol=1e-10) for got in rows[row].split(",")):
                        raise Failed(f"with d={d}, row {row + 1} is {rows[row]}, not {want}")
        return f"N={n}: the first, middle and last rows are right"

    def bench(self, step: Step, cases: list[Case]) -> dict[Case, Any]:
        """Run cases that differ only in d and width with kgpu bench, which checks its answers."""
        first = cases[0]
        dims, widths = (",".join(map(str, sorted(set(values)))) for values in zip(*((c.d, c.width) for c in cases)))
        key = {"gram": None, "apply": "columns", "eig": "top"}[first.work]
        flags = ["--work", first.work, "-k", "rbf", "--precision", first.precision, "--n", first.n, "--dim", dims]
        results = self.kgpu(step, "bench", *flags, *([f"--{key}", widths] if key else []))["results"]
        return {first._replace(d=r["d"], width=r.get(key, 0)): r for r in results}

    def overflow(self, work: str, d: int, width: int, step: Step) -> str:
        case = Case(work, "f32", 600 if self.rehearsal else OVERFLOW_POINTS, d, width)
        if work == "gram" and os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 6 * case.n**2:
            raise Skipped(f"it needs {6 * case.n**2 / 1e9:.0f} GB of host memory")
        self.bench(step, [case])
        return str(case)

    def run_tests(self, step: Step, names: str, *command: object) -> str:
        """Run some hardware tests of a Go test binary. To skip them all is to fail."""
        text = step.run(*command, "-test.v", "-test.run", f"^TestHardware({names})$").checked()
        passed, skipped = (len(re.findall(f"^--- {verdict}", text, re.MULTILINE)) for verdict in ("PASS", "SKIP"))
        if passed == 0:
            raise (Skipped if self.rehearsal else Failed)(f"no test ran; {skipped} skipped")
        return f"{passed} passed, {skipped} skipped"

    def conformance(self, binding: str, step: Step) -> str:
        if self.rehearsal and binding == "gorgonia":
            raise Skipped("this binding cannot start without a driver")
        return self.run_tests(step, "SelfTest|Kernels|Conformance", HERE / f"{binding}.test", f"-test.short={self.rehearsal}")

    def long_conformance(self, step: Step) -> str:
        """Spend what time is left on the suite's larger set of cases, up to its first failure."""
        try:
            return self.run_tests(step, "Conformance", "env", "KGPU_LONG=1", HERE / "purego.test", "-test.failfast", f"-test.short={self.rehearsal}")
        except OutOfTime:
            raise Skipped("not finished in the time left; try --only long") from None

    def sanitize(self, tool: str, step: Step) -> str:
        program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if not program:
            raise Skipped("compute-sanitizer is not installed")
        # The tests make some driver calls fail on purpose, and check the others.
        options = ["--tool", tool, "--error-exitcode", 1, "--report-api-errors", "no"]
        remark = self.run_tests(step, "Kernels", program, *options, HERE / "purego.test", "-test.short")
        if not any(re.search("SUMMARY: 0 (errors|hazards)", line) for line in step.log):
            raise Failed("the sanitizer gave no clean summary")
        return remark

    def time_kgpu(self, work: str, step: Step) -> str:
        cases = [target.case for target in self.targets if target.case.work == work]
        failures = []
        for (precision, n), batch in groupby(cases, lambda case: (case.precision, case.n)):
            try:
                results = self.bench(step, list(batch))
            except Failed as reason:
                failures.append(f"{precision}, N={n}: {reason}")
                continue
            for case, result in results.items():
                if work == "eig" or self.rehearsal:
                    seconds, how = result["seconds"], "wall clock"
                else:
                    seconds, how = result["device_seconds"], f"device events; {result['seconds']:.3g} s from host to host"
                self.timings.append(Timing("kgpu", case, seconds, how))
        if failures:
            raise Failed("; ".join(failures))
        return f"{len(cases)} timed and checked"

    def time_peer(self, peer: str, step: Step) -> str:
        cases = [target.case for target in self.targets if target.speedup]
        output = step.run(sys.executable, HERE / "peers.py", peer, self.device, json.dumps(cases))
        if output.status == UNAVAILABLE:
            raise Skipped(output.stderr.strip().rpartition("\n")[2])
        records = [json.loads(line) for line in output.stdout.splitlines() if line.startswith('{"') and line.endswith("}")]
        timings = [Timing(peer, Case(*r["case"]), r["seconds"], r["how"]) for r in records if "seconds" in r]
        self.timings += timings
        if output.status is not None or not timings:  # running out of time only cuts the tuning short
            output.checked()
        if not timings:
            raise Failed("no arrangement worked")
        about, failed = records[0], sum("error" in r for r in records)
        untried = about["planned"] - len(timings) - failed
        return f"{about['version']}: {len(timings)} arrangements timed, {failed} failed, {untried} not tried for lack of time"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("kgpu-gpu-report.md"), help="where to write (default: %(default)s)")
    parser.add_argument("--minutes", type=float, default=7.5, help="the time for all steps together (default: %(default)s)")
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the steps with TEXT in their names")
    parser.add_argument("--rehearse", action="store_true", help="run small cases on the CPU, to try this script")
    args = parser.parse_args()
    checks = Checks(args.rehearse)
    steps = [step for step in checks.steps() if args.only.lower() in step.name.lower()]
    if not steps:
        parser.error(f"no step has {args.only!r} in its name")
    if not 0 < args.minutes < math.inf:
        parser.error("--minutes must be positive")
    if not (HERE / "VERSION").exists():
        parser.error("run the copy in the bundle that scripts/gpu-bundle builds")

    preface = f"kgpu {(HERE / 'VERSION').read_text().strip()}; {platform.platform()}; {time.strftime('%Y-%m-%d')}."
    if args.rehearse:
        preface += "\n\n**A rehearsal on the CPU. Nothing here ran on a GPU, and the times mean nothing.**"
    os.environ.update(KGPU_INTERPRET="1" if args.rehearse else "", KGPU_LONG="", NVIDIA_TF32_OVERRIDE="0")
    # Later steps reuse what the driver has compiled. A container may have its cache off, or no home to keep it in.
    os.environ.update(CUDA_CACHE_DISABLE="0", CUDA_CACHE_PATH=str(HERE / "cache"), CUDA_CACHE_MAXSIZE=str(1 << 30))

    def write() -> None:
        args.report.write_text(render(preface, steps, checks.targets, checks.timings), encoding="utf-8")

    try:
        write()
    except OSError as error:
        parser.error(f"cannot write the report: {error}")
    for step in run_all(steps, 60 * args.minutes):
        write()
        line = f"{step.verdict:8}{step.seconds:4.0f} s  {step.name}: {step.remark}"
        print(line.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding), flush=True)
    print("The report is in", args.report)
    return int(any(step.verdict == "FAIL" for step in steps))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
