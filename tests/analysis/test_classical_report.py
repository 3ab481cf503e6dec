import numpy as np
import pytest
from scipy import stats

import multiway as mw
from multiway.analysis.classical import classical_tests
from multiway.inference.classical.components import partition_chi_squared, sum_tests
from multiway.inference.classical.homogeneity import woolf
from multiway.inference.classical.paired import bhapkar, cochran_q, mcnemar
from multiway.inference.classical.stratified import linear_by_linear
from multiway.inference.measures.agreement import kappa
from multiway.inference.measures.odds_ratio_tables import odds_ratios
from multiway.inference.measures.polychoric import polychoric
from tests.reference import DATA, check, load, table_of, table_path

LEVELS = ["low", "medium", "high"]


def survey(variables, **design):
    return mw.read(DATA / "cluster_sample.csv", variables, weight="weight", **design)


def equally_weighted(table, weight=250.5):
    frame = table.to_frame()
    records = frame.loc[frame.index.repeat(frame.pop("count"))].assign(weight=weight)
    return mw.tabulate(records, weight="weight", levels=dict(table.levels))


@pytest.mark.parametrize(
    ("arguments", "present", "absent"),
    [
        (["tea"], ["fisher", "barnard", "odds_ratio", "risk_ratio", "phi"], ["cmh", "bowker"]),
        (["berkeley"], ["cmh", "exact", "breslow_day_tarone", "woolf", "odds_ratio"], ["gamma"]),
        (["berkeley", "Dept", "Admit"], ["pearson", "cramer_v"], ["cmh", "odds_ratio", "kappa"]),
        (["vision_women"], ["bowker", "bhapkar", "kappa_linear", "gamma"], ["mcnemar"]),
        (["vision_women", "--unpaired"], ["linear_by_linear"], ["bowker", "kappa"]),
        (["job_satisfaction"], ["cmh_row_means", "cmh_correlation"], ["woolf"]),
        (["wheeze", "-v", "Age7,Age8,Age9", "--paired"], ["cochran_q"], ["cmh"]),
        (["tea", "-v", "Guess", "--probabilities", "1/3,2/3"], ["pearson", "lr"], ["fisher"]),
    ],
)
def test_the_command_prints_what_suits_the_shape(run, arguments, present, absent):
    found = run("test", table_path(arguments[0]), *arguments[1:], "--json").json
    assert set(present) <= set(found)
    assert not set(absent) & set(found)


def test_the_command_gives_the_reference_values(run):
    found = run("test", table_path("berkeley"), "Gender", "Admit", "--given", "Dept", "--json").json
    check("berkeley.mantel_haenszel", cmh=found["cmh"]["statistic"])
    check("berkeley.mantel_haenszel", odds_ratio=found["odds_ratio"]["estimate"])
    assert (
        "Admit = Admitted, in Gender = Male against Female"
        in run("test", table_path("berkeley")).out
    )


@pytest.mark.parametrize(
    "options",
    [
        ["Actul"],
        ["--event", "Coffee"],
        ["--scores", "Guess=1,x"],
        ["--level", "95"],
        ["--seed", "-1"],
    ],
)
def test_bad_options_get_one_line(run, options):
    result = run("test", table_path("tea"), *options)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)


def test_ordinal_methods_use_the_declared_order_or_refuse(run, tmp_path):
    counts = np.array([[14, 5, 2], [6, 12, 7], [1, 6, 13]])
    cells = sorted(np.ndindex(3, 3), key=lambda cell: -counts[cell])
    path = tmp_path / "pain.csv"
    path.write_text(
        "A,B,n\n" + "".join(f"{LEVELS[i]},{LEVELS[j]},{counts[i, j]}\n" for i, j in cells)
    )
    table = mw.read(path)
    for method in (
        linear_by_linear,
        odds_ratios,
        lambda t: mw.measures(t)["gamma"],
        lambda t: kappa(t, weights="linear"),
    ):
        with pytest.raises(mw.InputError, match="no known order"):
            method(table)
    assert "no known order" in run("test", path, "--json").json["omitted"]["gamma"]
    test = linear_by_linear(table.order(A=LEVELS, B=LEVELS))
    assert (test.statistic, test.asymptotic_p) == pytest.approx((21.278709, 3.971e-06), rel=2e-4)
    assert "low < medium < high" in str(test)


@pytest.mark.parametrize(
    "counts",
    [
        [[5, 0], [0, 0]],
        [[1, 2, 3]],
        [[12, 0, 7], [0, 0, 0], [5, 0, 16]],
        [[1.5, 2.25], [0.5, 4]],
        [[3e9, 2], [4e9, 7]],
        [[[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 0]]],
        [[[1.5, 0.2], [0.1, 3]], [[0.1, 0.1], [0.1, 0.2]]],
    ],
)
def test_odd_tables_get_a_report(counts):
    found = classical_tests(table_of(counts))
    assert found["pearson"].statistic >= 0
    for item in found.values():
        if isinstance(item, mw.Test):
            assert item.p_value is None or 0 <= item.p_value <= 1
        elif np.isnan(item.estimate):
            assert "undefined" in item.notes[-1]


def test_equal_weights_reproduce_the_simple_errors():
    for table in load("vision_women"), load("berkeley").margin("Gender", "Admit"):
        plain, weighted = classical_tests(table), classical_tests(equally_weighted(table))
        assert "fisher" not in weighted
        for name, item in weighted.items():
            if isinstance(item, mw.Estimate) and name != "polychoric":
                factor = np.sqrt(table.n / (table.n - 1))
                assert item.estimate == pytest.approx(plain[name].estimate)
                assert item.se == pytest.approx(plain[name].se * factor), name
                assert item.method.startswith("design-based")


@pytest.mark.parametrize(
    ("test", "table"),
    [
        (bhapkar, load("vision_women")),
        (mcnemar, load("vision_women")),
        (cochran_q, load("wheeze").margin("Age9", "Age10")),
        (lambda table: woolf(table, given="Dept"), load("berkeley")),
        (lambda table: mw.cmh(table, given="Dept"), load("berkeley")),
    ],
)
def test_design_based_tests_meet_the_simple_ones_under_equal_weights(test, table):
    weighted, plain = test(equally_weighted(table)), test(table)
    assert (weighted.statistic, weighted.df) == pytest.approx((plain.statistic, plain.df), rel=0.06)
    assert weighted.p_method.startswith("Rao-Scott")


def test_design_based_odds_ratios_agree_with_each_other():
    table = survey(["A", "B", "C"], strata="stratum", cluster="cluster")
    table = table.select(A=["1", "2"], B=["1", "2"])
    layers, alone = odds_ratios(table, by="C")["1"], mw.odds_ratio(table.select(C="1"))
    assert (layers.estimate, layers.se) == pytest.approx((alone.estimate, alone.se))
    for exact in mw.fisher_exact, lambda t: mw.odds_ratio(t, method="exact"):
        with pytest.raises(mw.UnsupportedError, match="sampling weights"):
            exact(table.select(C="1"))


@pytest.mark.parametrize("method", ["ml", "two-step"])
def test_the_design_based_error_of_polychoric_follows_its_influence(method):
    counts = np.array([[30, 12, 9], [8, 25, 4], [6, 11, 20]])
    steps = 1e-3 * np.eye(9).reshape(9, 3, 3)
    up, down = (
        [polychoric(table_of(counts + s * step), method=method).estimate for step in steps]
        for s in (1, -1)
    )
    variance = counts.ravel() @ (np.subtract(up, down) / 2e-3) ** 2 * 125 / 124
    weighted = polychoric(equally_weighted(table_of(counts)), method=method)
    assert weighted.se**2 == pytest.approx(variance, rel=1e-5)


def test_a_fit_that_is_too_good():
    test = sum_tests([(30, 60), (12, 24)], tail="lower")
    check("mendel.chi_squared", probability=test.p_value)


def test_sums_of_tests_keep_to_calibrated_p_values():
    layers = [mw.independence(load("berkeley").select(Dept=dept)) for dept in "ACD"]
    total = sum_tests(layers)
    assert total.p_value == pytest.approx(stats.chi2.sf(sum(t.statistic for t in layers), 3))
    sparse = [mw.independence(load("tea")), layers[1]]
    want = stats.combine_pvalues([test.p_value for test in sparse]).pvalue
    assert sum_tests(sparse).p_value == pytest.approx(want)


def test_the_parts_of_g2_add_up():
    *parts, total = partition_chi_squared(load("hair_eye_sex"), "Hair", "Eye")
    assert sum(part.statistic for part in parts) == pytest.approx(total.statistic)
    assert sum(part.df for part in parts) == total.df == 9
