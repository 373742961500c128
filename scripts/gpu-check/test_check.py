"""Tests the runner on programs that play the part of a GPU machine."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import check
from report import judge, render
from steps import Step, run_all
from targets import Case, Target, Timing

GRAM = Case("gram", "f64", 32768, 3)


class Machine(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.here, self.checks = Path(directory.name), check.Checks(rehearsal=False)
        for patch in (mock.patch("check.HERE", self.here), mock.patch.dict(os.environ, PATH=f"{self.here}:{os.environ['PATH']}")):
            patch.start()
            self.addCleanup(patch.stop)

    def program(self, name: str, script: str) -> None:
        (self.here / name).write_text("#!/bin/sh\n" + script)
        (self.here / name).chmod(0o755)

    def outcome(self, function: Callable[[Step], str], seconds: float = 30) -> str:
        (step,) = run_all([Step("step", 1, function)], seconds)
        return f"{step.verdict}: {step.remark}"

    def test_no_failure_stops_the_rest(self) -> None:
        late = self.here / "late"
        scripts = ["echo 'a | b' >&2; exit 4", f"(sleep 1; touch {late}) & sleep 60", r"printf '\377'"]

        def shell(script: str, step: Step) -> str:
            return step.run("sh", "-c", script).checked()

        steps = [Step("hang" if i == 1 else "sh", 1 if i == 1 else 100, partial(shell, s)) for i, s in enumerate(scripts)]
        steps.insert(0, Step("absent", 1, lambda step: step.run(self.here / "absent").checked()))
        self.assertEqual([step.verdict for step in run_all(steps, 20)], ["FAIL", "FAIL", "FAIL", "pass"])
        self.assertEqual(steps[2].remark, "out of time")
        self.assertIn("| exit status 4: a \\| b |", render("", steps, [], []))
        time.sleep(1.2)
        self.assertFalse(late.exists(), "a child outlived its step")

    def allowances(self, used: float) -> dict[str, float]:
        """Return the seconds that each step is given, if each uses that part of them."""
        now, given = 0.0, {}

        def spend(step: Step) -> str:
            nonlocal now
            given[step.name] = step.time_left()
            now += used * step.time_left()
            return ""

        with mock.patch("time.monotonic", lambda: now):
            list(run_all([replace(step, check=spend) for step in self.checks.steps()], 450))
        self.assertLess(now, 450.001)
        return given

    def test_check_may_outlast_its_share_and_tuning_may_not(self) -> None:
        steps, given = self.checks.steps(), self.allowances(used=0)
        self.assertGreater(given["Devices"], 30)
        self.assertGreater(given["Large sizes"], 30)
        tuning = steps[[step.name for step in steps].index("PyTorch") :]
        self.assertAlmostEqual(given["PyTorch"], 450 * tuning[0].share / sum(step.share for step in tuning))

    def test_every_step_gets_time_though_all_hang(self) -> None:
        self.assertGreater(min(self.allowances(used=1).values()), 1)

    def test_compiled_kernels_are_kept_between_steps(self) -> None:
        self.program("kgpu", 'echo "cache: $CUDA_CACHE_DISABLE $CUDA_CACHE_PATH"')
        (self.here / "VERSION").touch()
        report = self.here / "report.md"
        os.environ["CUDA_CACHE_DISABLE"] = "1"
        with mock.patch.object(sys, "argv", ["check.py", "--only", "validate", "--report", str(report)]), mock.patch("builtins.print"):
            check.main()
        self.assertIn(f"cache: 0 {self.here / 'cache'}", report.read_text(encoding="utf-8"))

    def test_skipped_conformance_is_no_pass(self) -> None:
        for line, want in (("--- SKIP: T", "FAIL: no test ran; 1 skipped"), ("--- PASS: T", "pass: 1 passed, 0 skipped")):
            self.program("gorgonia.test", f"echo '{line}'")
            self.assertEqual(self.outcome(partial(self.checks.conformance, "gorgonia")), want)

    def test_sanitizer_must_report_no_errors(self) -> None:
        for summary, want in (("ERROR SUMMARY: 0 errors", "pass"), ("RACECHECK SUMMARY: 2 hazards displayed", "FAIL"), ("", "FAIL")):
            self.program("compute-sanitizer", f"echo '--- PASS: T'; echo '========= {summary}'")
            self.assertRegex(self.outcome(partial(self.checks.sanitize, "memcheck")), f"^{want}")

    def test_kgpu_is_timed_by_events_and_one_precision_may_fail_alone(self) -> None:
        self.program("kgpu", """case "$*" in *f64*) exit 4;; esac; echo '{"results": [{"d": 3, "seconds": 2, "device_seconds": 0.5}]}'""")
        self.assertRegex(self.outcome(partial(self.checks.time_kgpu, "gram")), "^FAIL: f64")
        self.assertEqual([(t.case, t.seconds) for t in self.checks.timings], [(GRAM._replace(precision="f32"), 0.5)])

    def test_wrong_product_fails(self) -> None:
        self.program("kgpu", """yes nan | head -66000 >"$7"; echo '{}'""")
        self.assertRegex(self.outcome(self.checks.overflow_product), "^FAIL.*row 1 is nan")

    def test_peer_that_runs_out_of_time_keeps_its_timings(self) -> None:
        records = [{"version": "1", "planned": 5}, {"case": GRAM, "how": "a", "seconds": 1}, {"case": GRAM, "how": "b", "error": ""}]
        self.program("python", "".join(f"echo '{json.dumps(r)}'\n" for r in records) + "sleep 60")
        with mock.patch.object(sys, "executable", str(self.here / "python")):
            got = self.outcome(partial(self.checks.time_peer, "JAX"), seconds=1)
        self.assertEqual(got, "pass: 1: 1 arrangements timed, 1 failed, 3 not tried for lack of time")
        self.assertEqual(self.checks.timings, [Timing("JAX", GRAM, 1, "a")])

    def test_report_says_what_the_times_leave_out(self) -> None:
        self.assertRegex(render("", [], [], []), "(?s)leave out allocation and copies.*never holds all of K")

    def test_target_is_judged_against_the_fastest_peer(self) -> None:
        ours, slow, fast = (Timing(who, GRAM, seconds, "") for who, seconds in (("kgpu", 2), ("CuPy", 9), ("JAX", 2.5)))
        for timings, want in (([ours, slow], "met"), ([ours, slow, fast], "missed"), ([ours], "no peer"), ([fast], "not timed")):
            self.assertEqual(judge(Target(GRAM, speedup=1.5), timings)[-1], want)
        self.assertEqual([judge(Target(GRAM, seconds=s), [ours])[-1] for s in (1, 3)], ["missed", "met"])
