"""Commands that run as subprocesses, so that they can be stopped and a crash does not end the web app."""

import os
import re
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from pathlib import Path

# After SIGTERM, a job has this long to finish its step and write its files before it is killed.
STOP_TIMEOUT_SECONDS = 20
MAX_LINE_COUNT = 200
# This matches the progress lines of `common.utils.progress`.
PROGRESS_PATTERN = re.compile(r"(.+): (\d+)%, (.+ left)")

_started_jobs: weakref.WeakSet["Job"] = weakref.WeakSet()


class Job:
    """A `python -m module` subprocess, with the last lines of its output and its latest progress."""

    def __init__(self, module: str, *arguments: str | Path) -> None:
        self.lines: deque[str] = deque(maxlen=MAX_LINE_COUNT)
        self.progress: tuple[str, ...] = ()  # The description, the percentage and the remaining time.
        self.start_time = time.monotonic()
        self.was_stopped = False
        self.process = subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace", "PYTHONUNBUFFERED": "1"},
        )
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()
        _started_jobs.add(self)

    def _read_output(self) -> None:
        with self.process:
            for line in map(str.rstrip, self.process.stdout or ()):
                if match := PROGRESS_PATTERN.fullmatch(line):
                    self.progress = match.groups()
                elif line:  # Any other line means that the tracked task has ended.
                    self.lines.append(line)
                    self.progress = ()

    @property
    def is_running(self) -> bool:
        return self._reader.is_alive()

    def wait(self) -> int:
        """Wait for the process to exit, and return its exit status."""
        self._reader.join()
        return self.process.returncode

    def stop(self) -> None:
        """Terminate the process, and kill it if it has not exited after `STOP_TIMEOUT_SECONDS`."""
        self.was_stopped = self.was_stopped or self.is_running
        self.process.terminate()
        try:
            self.process.wait(STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
        self._reader.join(STOP_TIMEOUT_SECONDS)


def stop_all_jobs() -> None:
    for job in list(_started_jobs):
        job.stop()
