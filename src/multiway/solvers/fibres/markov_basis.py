"""Markov bases from the program 4ti2."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from multiway.arrays import Integers
from multiway.errors import LimitError, UnsupportedError

MAX_SECONDS = 60
"""How long 4ti2 may run. Its time cannot be foreseen, so a longer run ends in an error."""


def markov_basis(matrix: Integers) -> Integers:
    """Moves, a row each, that connect every fibre of `matrix` (cells by sufficient statistics)."""
    program = shutil.which("4ti2-markov")
    if program is None:
        raise UnsupportedError("a Markov basis needs 4ti2, and 4ti2-markov is not on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        size = f"{matrix.shape[1]} {matrix.shape[0]}"
        np.savetxt(Path(folder, "model.mat"), matrix.T, fmt="%d", header=size, comments="")
        try:
            command = [program, "--quiet", "model"]
            subprocess.run(
                command, cwd=folder, capture_output=True, timeout=MAX_SECONDS, check=True
            )
        except subprocess.TimeoutExpired:
            raise LimitError(
                f"4ti2 found no Markov basis within the limit of {MAX_SECONDS} s; "
                "the default method needs none"
            ) from None
        except subprocess.CalledProcessError as error:
            raise UnsupportedError(f"4ti2 failed with status {error.returncode}") from None
        numbers = np.array(Path(folder, "model.mar").read_text().split(), dtype=np.int64)
    return numbers[2:].reshape(numbers[0], numbers[1])
