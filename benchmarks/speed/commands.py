"""Every command as a whole process; a first use also compiles the loops that it needs"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from benchmarks.everyday_inputs import Inputs
from multiway.app.cli.main import cli

COLUMNS = ("Command", "Small, s", "Large, s", "Small, first use, s")

# A word in capitals stands for the file of that input.
COMMANDS = """\
analyze MANY_WAY
analyze TWO_WAY
bayes models MANY_WAY
bounds LAYERS [AB][BC]
compare MANY_WAY mutual two-way
correspondence TWO_WAY
explore MANY_WAY --no-browser
fit MANY_WAY two-way
graph MANY_WAY two-way
latent-class ITEMS --classes 2
logit RECORDS A~.
marginal SQUARE --homogeneity A,B
p1 TIES
partition MANY_WAY --orders
plot MANY_WAY two-way -o mosaic.png
rake FOURFOLD --target A=40,60 --target B=50,50
rank SQUARE
rasch ITEMS
recapture HISTORIES
regress CLUSTERED A~B+C --method conditional --within Set -v A,B,C,Set
search WIDE
simultaneous ITEMS A,B C,D E,F
table RECORDS
test TWO_WAY""".splitlines()


def _is_input(word):
    return word.isupper() and hasattr(Inputs, word.lower())


def _seconds(line, data, cache):
    """The time until the command ends, or until the explorer prints its address."""
    words = [data.file(word.lower()) if _is_input(word) else word for word in shlex.split(line)]
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    options = {"cwd": data.folder, "env": environment, "stdout": subprocess.PIPE}
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-u", "-m", "multiway", *words], **options) as process:
        if words[0] == "explore":
            worked = b"http" in process.stdout.readline()
            process.terminate()
        else:
            process.communicate()
            worked = process.returncode == 0
        seconds = time.perf_counter() - start
    if not worked:
        raise RuntimeError(f"multiway {line} failed")
    return seconds


def rows():
    missing = {*cli.list_commands(click.Context(cli))} - {line.split()[0] for line in COMMANDS}
    if missing:
        raise LookupError(f"not timed: {sorted(missing)}")
    with tempfile.TemporaryDirectory() as folder:
        small, large = (Inputs(Path(folder), large) for large in (False, True))
        for line in COMMANDS:
            cache = tempfile.mkdtemp(dir=folder)
            first = _seconds(line, small, cache)
            warm = _seconds(line, small, cache)
            compiled = set(Path(cache).rglob("*"))
            on_large = _seconds(line, large, cache)
            if compiled != set(Path(cache).rglob("*")):
                on_large = _seconds(line, large, cache)
            yield f"`{line}`", warm, on_large, first
