"""Timing us and the peers in the same way."""

import json
import shutil
import subprocess
import tempfile
import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass
class Row:
    """One workload. `peer_seconds` is None where the peer is missing or does not finish."""

    workload: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    target: float | None = None
    agrees: bool | None = None
    quoted: bool = False  # the peer's time is a stated baseline, not measured in this run
    note: str = ""

    @property
    def speed_up(self):
        return None if self.peer_seconds is None else self.peer_seconds / self.seconds


def timed(call, budget=1.0, warm_up=True):
    """The best wall time over the repeats that fit in `budget` seconds, and the result."""
    if warm_up:
        call()
    times = []
    while not times or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_bytes(call):
    """The most memory that Python and NumPy hold during `call`, beyond what they held before."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


_R_PROGRAM = """
suppressMessages({{ {setup} }})
times <- c()
while (length(times) == 0 || (sum(times) < 1 && length(times) < 200)) {{
  start <- Sys.time()
  result <- suppressWarnings({{ {call} }})
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}}
cat("\\n", jsonlite::toJSON(list(min(times), {answer}), digits = NA, auto_unbox = TRUE))
"""


def has_r(*packages):
    """Whether R and these packages are installed."""
    loads = ";".join(f"library({package})" for package in ("jsonlite", *packages))
    return bool(shutil.which("Rscript")) and not (
        subprocess.run(["Rscript", "-e", loads], capture_output=True).returncode
    )


def timed_in_r(call, answer="NULL", setup="", timeout=600, **arrays):
    """`timed` for R code. Each array arrives under its name, with the same axes.

    `answer` is an expression in `result` that comes back through JSON. Gives (None, None) if R
    is missing or runs out of time.
    """
    if not shutil.which("Rscript"):
        return None, None
    with tempfile.TemporaryDirectory() as folder:
        loads = []
        for name, array in arrays.items():
            array = np.asarray(array, dtype=float)
            array.T.tofile(Path(folder, name))
            shape = ",".join(map(str, array.shape))
            loads.append(f'{name} <- array(readBin("{name}", "double", {array.size}), c({shape}))')
        program = _R_PROGRAM.format(setup="\n".join([*loads, setup]), call=call, answer=answer)
        Path(folder, "peer.R").write_text(program)
        try:
            output = subprocess.check_output(["Rscript", "peer.R"], cwd=folder, timeout=timeout)
        except subprocess.TimeoutExpired:
            return None, None
    return tuple(json.loads(output.splitlines()[-1]))
