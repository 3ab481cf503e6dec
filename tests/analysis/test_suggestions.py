import json

import numpy as np
import pandas as pd
import pytest

import multiway as mw
from multiway.analysis.searches.suggestions import suggest
from multiway.errors import InputError


def _weighted():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(3, size=(400, 3)), columns=["A", "B", "C"])
    return mw.tabulate(frame.assign(w=rng.gamma(2, 50, 400)), weight="w")


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize(
    ("name", "model", "n_moves"),
    [
        ("titanic", "mutual", 6),
        ("titanic", "two-way", 10),
        ("titanic", "[Class,Gender,Age][Survived]", 4),
        ("weighted", "mutual", 3),
        ("hair_eye_sex", ". + Lin(Hair):Lin(Eye)", 3),
    ],
)
def test_changes_are_those_of_refitting(name, model, n_moves, criterion):
    table = _weighted() if name == "weighted" else mw.datasets.load(name)
    here = getattr(mw.fit(table, model), criterion)
    found = suggest(table, model, criterion=criterion, most=20)
    changes = [getattr(mw.fit(table, step.model), criterion) - here for step in found.steps]
    assert [step.change for step in found.steps] == pytest.approx(sorted(changes), abs=1e-5)
    assert len(changes) == n_moves
    assert all(step.model.has(step.term) == step.adds for step in found.steps)
    assert json.dumps(found.to_dict(), allow_nan=False) and criterion.upper() in str(found)


def test_a_variable_with_one_level_is_not_suggested():
    table = mw.Table([[[9], [1]], [[2], [8]]], {"A": ["x", "y"], "B": ["u", "v"], "C": ["only"]})
    assert [step.term for step in suggest(table, "mutual").steps] == [("A", "B")]
    with pytest.raises(InputError, match="criterion"):
        suggest(table, "mutual", criterion="test")
