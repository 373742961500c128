"""Runs steps on a shared clock, so that none can stop or starve the others."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field


class Failed(Exception):
    """The step ran, and did not pass."""


class OutOfTime(Failed):
    """A program had to be ended."""


class Skipped(Exception):
    """This machine lacks what the step needs."""


@dataclass
class Output:
    """What a program left. The status is None if it ran out of time."""

    status: int | None
    stdout: str
    stderr: str

    def checked(self) -> str:
        """Return the standard output of a program that succeeded."""
        if self.status is None:
            raise OutOfTime("out of time")
        if self.status != 0:
            last = (self.stderr.strip() or self.stdout.strip()).rpartition("\n")[2]
            raise Failed(f"exit status {self.status}: {last}")
        return self.stdout


@dataclass
class Step:
    """A check, which returns a remark or raises, and its share of the time."""

    name: str
    share: float
    check: Callable[[Step], str]
    elastic: bool = False  # it uses all the time that it is given

    verdict: str = "not run"
    remark: str = ""
    seconds: float = 0
    deadline: float = 0
    log: list[str] = field(default_factory=list)

    def time_left(self) -> float:
        return self.deadline - time.monotonic()

    def run(self, *command: object) -> Output:
        """Run a program until the deadline, and then end it and its children."""
        words = [str(word) for word in command]
        self.log.append("$ " + shlex.join(words))
        with tempfile.TemporaryFile("w+", errors="replace") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True)
            try:
                status = process.wait(max(self.time_left(), 0))
            except subprocess.TimeoutExpired:
                status = None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):  # one stuck in the driver may never end
                    process.wait(2)
            out.seek(0)
            err.seek(0)
            output = Output(status, out.read(), err.read())
        self.log += (output.stdout + output.stderr).splitlines()
        return output


def run_all(steps: Sequence[Step], seconds: float) -> Iterator[Step]:
    """Yield each step once it has run. Each may use its share of the time that is left.

    Shares are guesses, and a check that is cut short shows nothing. So a step that
    is not elastic may take three shares, but at most a third of the later steps' time.
    """
    end = time.monotonic() + seconds
    for i, step in enumerate(steps):
        start = time.monotonic()
        later = sum(other.share for other in steps[i + 1 :])
        borrowed = 0 if step.elastic else min(2 * step.share, later / 3)
        step.deadline = start + (end - start) * (step.share + borrowed) / (step.share + later)
        try:
            step.verdict, step.remark = "pass", step.check(step)
        except Skipped as reason:
            step.verdict, step.remark = "skipped", str(reason)
        except Failed as reason:
            step.verdict, step.remark = "FAIL", str(reason)
        except Exception as error:  # noqa: BLE001
            step.verdict, step.remark = "FAIL", repr(error)
            step.log += traceback.format_exc().splitlines()
        step.seconds = time.monotonic() - start
        yield step
