"""`multiway table`, and the reading options of every command."""

from collections import Counter

import click
import pytest

import multiway as mw
from multiway.app.cli.main import cli

BERKELEY = mw.datasets.path("berkeley")


def test_chosen_rows_and_columns(run):
    shown = run("table", BERKELEY, "--rows", "Gender", "--columns", "Admit")
    assert "1,198" in shown.out
    shares = run("table", BERKELEY, "--select", "Dept=A", "--given", "Gender", "--json").json
    assert shares["counts"][1][0] == pytest.approx(89 / 108)


def test_reading_options(run, tmp_path):
    path = tmp_path / "survey.csv"
    path.write_text("pain,w,psu\nlow,2,1\nhigh,3,1\n99,1,2\nlow,4,2\n")
    options = ["--levels", "pain=low,mid,high", "--missing", "99", "--weight", "w"]
    table = run("table", path, *options, "--cluster", "psu", "--json").json
    assert (table["counts"], table["n"], table["incomplete"]) == ([6, 0, 3], 3, 1)


def test_output_is_read_back_and_never_replaces_the_input(run, tmp_path):
    path = tmp_path / "cells.csv"
    assert run("table", BERKELEY, "-o", path).status == 0
    assert mw.read(path) == mw.datasets.berkeley()
    assert "overwritten" in run("table", path, "-v", "Dept", "-o", path).err


def test_bad_input_is_one_line(run):
    failed = run("table", BERKELEY, "--variables", "Gendr")
    assert (failed.status, failed.out, failed.err.count("\n")) == (2, "", 1)
    assert "did you mean 'Gender'" in failed.err


@pytest.mark.parametrize("name", cli.list_commands(None))
def test_no_option_hides_another(name):
    command = cli.get_command(click.Context(cli), name)
    flags = Counter(flag for parameter in command.params for flag in parameter.opts)
    assert not [flag for flag, times in flags.items() if times > 1]
