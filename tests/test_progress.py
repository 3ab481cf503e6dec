import sys

import pytest

import multiway as mw
from multiway import progress
from multiway.solvers.jit import compiled


def _compile_something():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)  # without a file there is no cache
    assert compiled(namespace["double"])(2) == 4


@pytest.mark.parametrize(("terminal", "times"), [(True, 1), (False, 0)])
def test_compiling_is_announced_once_on_a_terminal(capsys, monkeypatch, terminal, times):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    _compile_something()
    assert not capsys.readouterr().err
    with progress.progress_bars():
        _compile_something()
        _compile_something()
    assert capsys.readouterr().err.count("compiling") == times


def test_an_exact_test_has_a_bar(monkeypatch):
    described = []
    monkeypatch.setattr("tqdm.tqdm", lambda items, text, *_, **__: described.append(text) or items)
    table = mw.Table([[*range(20, 44)], [1, 0, 2] * 8], {"A": range(2), "B": range(24)})
    with progress.progress_bars():
        mw.fisher_exact(table, method="exact")
    assert "Filling columns" in described
