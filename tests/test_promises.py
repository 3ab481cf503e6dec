"""Each model family keeps each promise of a `Fit` on each kind of table, or says why not."""

import json
import math
import pickle
import re
from functools import cache

import numpy as np
import pytest
from pytest import approx

import multiway as mw
from benchmarks.cluster_samples import cluster_sample
from multiway.inference.p_values import monte_carlo
from multiway.results.residuals import KINDS as RESIDUALS
from tests.families import FAMILIES, KINDS, A, B, C, D, answers, graded, table_of

_WIDE = {"residuals": "wide fit|past the limit", "adjusted_residuals": "wide fit|past the limit"}
_NO_NESTED_TEST = {"compare": "no design-based test"}
_GAPS = {"adjusted_residuals": "uses incomplete records"}
_NO_ZEROS = {"fit": "structural zeros"}
_NO_WEIGHTS = {"fit": "sampling weights"}
_TWO_VARIABLES = {"fit": "ties need two variables"}

# Each refusal that is expected, by family and table: the promise, and a pattern for its reason.
REFUSALS = {
    ("RC", "weighted"): _NO_NESTED_TEST,
    ("UNIDIFF", "weighted"): _NO_NESTED_TEST,
    ("least squares", "sparse"): {"fit": "a count that it needs is zero"},
    ("inequalities", "weighted"): {"p_value": "no design-based test", **_NO_NESTED_TEST},
    ("DAG", "structural zeros"): _NO_ZEROS,
    ("chain graph", "structural zeros"): _NO_ZEROS,
    **{("wide", kind): {"p_value": "too wide", **_WIDE} for kind in KINDS},
    ("wide", "structural zeros"): {"fit": "past the limit"},
    ("latent class", "weighted"): _NO_NESTED_TEST,
    ("latent class", "wide"): {"p_value": "too large to simulate", **_WIDE},
    ("latent class", "structural zeros"): _NO_ZEROS,
    ("latent class", "incomplete"): _GAPS,
    ("Rasch", "weighted"): _NO_WEIGHTS,
    ("Rasch", "wide"): {"p_value": "too sparse", "compare": "not nested", **_WIDE},
    ("Rasch", "structural zeros"): _NO_ZEROS,
    ("Rasch", "incomplete"): _GAPS,
    **{("p1", kind): {"adjusted_residuals": "sees each dyad once"} for kind in KINDS},
    ("p1", "weighted"): _NO_WEIGHTS,
    ("p1", "wide"): _TWO_VARIABLES,
    ("p1", "structural zeros"): _NO_ZEROS,
    ("p1", "one level"): _TWO_VARIABLES,
    ("recapture", "weighted"): _NO_WEIGHTS,
    ("recapture", "wide"): {"fit": "lists are past the limit"},
    ("recapture", "incomplete"): {"fit": "with a gap cannot be left out"},
    ("continuation logit", "structural zeros"): _NO_ZEROS,
    ("cumulative logit", "structural zeros"): _NO_ZEROS,
}


@pytest.fixture(autouse=True)
def few_simulated_tables(monkeypatch):
    whole = monte_carlo._sequential_p
    monkeypatch.setattr(
        monte_carlo, "_sequential_p", lambda draw, least, _, *rest: whole(draw, least, 19, *rest)
    )


@cache
def fitted(name, kind, other=False):
    family = FAMILIES[name]
    return (family.other if other else family.fit)(family.table(kind))


@cache
def compared(name, kind):
    return mw.compare(fitted(name, kind, other=True), fitted(name, kind))


def shows(result):
    """It prints, is HTML in which labels stay text, and is strict JSON."""
    assert len(str(result).splitlines()) > 1
    assert "nan" not in str(result).split()
    html = result._repr_html_()
    assert html.startswith("<div") and "<x>" not in html
    assert html.count("&lt;x&gt;") == str(result).count("<x>")
    return json.loads(json.dumps(result.to_dict(), allow_nan=False))


def display(fit, name, kind):
    data = shows(fit)
    assert (data["g2"], data["df"], data["p_value"]) == (fit.g2, fit.df, fit.p_value)


def statistics(fit, name, kind):
    assert fit.g2 >= 0 and fit.x2 >= 0 and fit.df >= 0 and fit.loglik <= 0
    assert fit.bic - fit.aic == approx(fit.n_parameters * (math.log(fit.n) - 2))
    if not fit.table.weighted:
        assert fit.aic == approx(fit.g2 + 2 * fit.n_parameters)


def p_value(fit, name, kind):
    assert fit.p_method
    if fit.p_value is None:
        raise mw.UnsupportedError(fit.p_method)
    assert 0 <= fit.p_value <= 1
    if fit.p_method == "chi-squared":
        assert not fit.table.weighted or fit.df == 0
        assert fit.p_value == approx(fit.asymptotic_p)


def pickling(fit, name, kind):
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.table == fit.table
    assert (str(copy), copy.to_dict()) == (str(fit), fit.to_dict())


def fitted_counts(fit, name, kind):
    table, expected = fit.table, fit.fitted
    assert expected.levels == table.levels
    total = fit.n if name == "wide" and table.incomplete else table.total
    assert expected.total == approx(total)
    assert expected.margin(table.variables[0]).counts.sum() == approx(total)
    if table.structural_zeros is not None:
        assert not expected.counts[table.structural_zeros].any()
    if table.size < 1000 and fit.n == table.n:
        seen = table.counts > 0
        terms = table.sample_counts[seen] * np.log(table.counts[seen] / expected.counts[seen])
        assert fit.g2 == approx(2 * terms.sum(), abs=1e-6)


def residuals(fit, name, kind):
    pearson = fit.residuals("pearson")
    assert tuple(pearson.index.names) == fit.table.variables
    if fit.n == fit.table.n:
        assert (pearson**2).sum() == approx(fit.x2, abs=1e-6)
        assert (fit.residuals("deviance") ** 2).sum() == approx(fit.g2, abs=1e-6)


def adjusted_residuals(fit, name, kind):
    zeros = fit.table.structural_zeros
    for residual in RESIDUALS:
        finite = np.isfinite(fit.residuals(residual))
        assert finite.all() if zeros is None else (finite == ~zeros.reshape(-1)).all()
    assert fit.cells().p_value.dropna().between(0, 1).all()


def coefficients(fit, name, kind):
    frame = fit.coefficients
    assert {"estimate", "se", "lower", "upper"} <= {*frame.columns} and frame.index.is_unique
    known = frame[np.isfinite(frame.se)]
    assert len(known) or kind == "sparse"
    assert (known.lower <= known.estimate).all() and (known.estimate <= known.upper).all()
    shows(fit.estimates())


def compare(fit, name, kind):
    comparison = compared(name, kind)
    shows(comparison)
    (one, other), test = comparison.fits, comparison[1].test
    if test is None:
        raise mw.UnsupportedError(comparison[1].p_method)
    assert test.statistic == approx(abs(one.g2 - other.g2), abs=1e-6)
    if test.p_value is None:
        raise mw.UnsupportedError(test.p_method)
    assert 0 <= test.p_value <= 1


def mosaic(fit, name, kind):
    plot = mw.mosaic(fit, variables=[A, B] if fit.table.size > 1000 else None)
    data = json.loads(json.dumps(plot.to_dict(), allow_nan=False))
    assert np.sum(data["expected"]) == approx(np.sum(data["observed"]))
    if kind == "dense":
        assert "<x>" not in plot.svg()


def invariance(fit, name, kind):
    """What the model cannot see changes no test."""
    family = FAMILIES[name]
    unseen = {
        "weighted": True,
        "empty level": name != "p1",  # where it is one more node
        "one level": True,
        "wide": not family.every_variable,
        "incomplete": not family.uses_gaps,
    }
    if not unseen.get(kind):
        return
    base = "rescaled" if kind == "weighted" else "dense"
    plain = fitted(name, base)
    # A marginal model keeps the variables that it does not name, unless there are too many.
    same_cells = {*plain.table.variables} <= {*fit.table.variables}
    for field in "n", "g2", "x2", "df", *(["aic", "bic", "loglik"] * same_cells):
        assert getattr(fit, field) == approx(getattr(plain, field), rel=1e-5, abs=1e-5), field
    same_p(fit, plain)
    if "compare" in REFUSALS.get((name, kind), ()):
        return
    test, plain_test = compared(name, kind)[1].test, compared(name, base)[1].test
    assert (test is None) == (plain_test is None)
    if test:
        assert (test.statistic, test.df) == approx((plain_test.statistic, plain_test.df), abs=1e-4)
        same_p(test, plain_test)


def same_p(one, other):
    """Simulated p-values agree within their Monte Carlo error."""
    error = math.hypot(one.p_error or 0, other.p_error or 0)
    assert one.p_value == approx(other.p_value, abs=3 * error + 1e-5), (one.p, other.p)


PROMISES = (
    statistics,
    p_value,
    display,
    pickling,
    fitted_counts,
    residuals,
    adjusted_residuals,
    coefficients,
    compare,
    mosaic,
    invariance,
)


def refusals(name, kind):
    try:
        fit = fitted(name, kind)
    except mw.MultiwayError as error:
        return {"fit": str(error)}
    found = {}
    for promise in PROMISES:
        try:
            promise(fit, name, kind)
        except mw.MultiwayError as error:
            found[promise.__name__] = str(error)
    return found


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", FAMILIES)
def test_a_fit_keeps_its_promises(name, kind):
    found, expected = refusals(name, kind), REFUSALS.get((name, kind), {})
    assert found.keys() == expected.keys(), found
    for promise, reason in found.items():
        assert re.search(expected[promise], reason) and "\n" not in reason


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "p1"])
def test_a_sparse_table_gets_no_textbook_p_value(name):
    if "fit" not in REFUSALS.get((name, "sparse"), ()):
        assert fitted(name, "sparse").p_method != "chi-squared"


@pytest.mark.parametrize("kind", ["empty level", "one level"])
def test_other_methods_ignore_what_holds_no_information(kind):
    def results(kind):
        items = table_of(answers, kind)
        tests = mw.cochran_q(items, [A, B, C]), mw.simultaneous_homogeneity(items, [(A, B), (C, D)])
        best = mw.analyze(table_of(graded, kind)).best
        return [best.g2, best.df, *(number for t in tests for number in (t.statistic, t.p_value))]

    assert results(kind) == approx(results("dense"))


def test_two_named_variables_are_tested_on_their_margin_as_on_the_command_line():
    wide = table_of(graded, "wide")
    found = mw.classical_tests(wide, A, B)["pearson"]
    assert found.statistic == approx(mw.independence(wide, A, B).statistic)


def test_a_test_of_several_contrasts_holds_its_level_with_few_clusters():
    rng = np.random.default_rng(0)
    frames = (cluster_sample(rng, (4, 4), clusters=4) for _ in range(200))
    tables = (mw.tabulate(f, weight="weight", strata="stratum", cluster="cluster") for f in frames)
    p_values = np.array([mw.mcnemar(table).p_value for table in tables])
    assert (p_values <= 0.05).mean() <= 0.065
    assert np.median(p_values) == approx(0.5, abs=0.1)
