import numpy as np
import pandas as pd
import pytest

import multiway as mw
from benchmarks.cluster_samples import cluster_sample
from multiway.inference.surveys import design_effects
from multiway.inference.surveys.survey_variance import CountVariance
from tests.reference import DATA, check, load

SAMPLE = pd.read_csv(DATA / "cluster_sample.csv")
DESIGN = {"weight": "weight", "strata": "stratum", "cluster": "cluster"}


def pearson_p(table):
    p_value = mw.fit(table, "A + B").test("pearson").p_value
    assert mw.independence(table, "A", "B").p_value == pytest.approx(p_value)
    return p_value


def test_reference_rao_scott():
    frame = load("api_clusters").to_frame()
    table = mw.tabulate(frame, ["Type", "MetTarget"], count="count", cluster="District")
    test = mw.fit(table, "mutual").test("pearson")
    check("api.rao_scott", x2=test.statistic)
    assert "design effect 1.17" in test.p_method
    check("api.rao_scott", f_p=test.p_value)


def test_weights_are_not_counts():
    cells = [("a", "x")] * 30 + [("a", "y")] * 20 + [("b", "x")] * 20 + [("b", "y")] * 30
    table = mw.tabulate(pd.DataFrame(cells, columns=["A", "B"]).assign(w=250.5), weight="w")
    assert (table.n, table.total) == (100, 25050)
    assert mw.fit(table, "mutual").x2 == pytest.approx(4)
    assert pearson_p(table) == pytest.approx(0.04935, abs=1e-5)


def test_agreement_with_svychisq():
    """Values from R's survey 4.1-1."""
    table = mw.tabulate(SAMPLE, **DESIGN)
    unclustered = mw.tabulate(SAMPLE, ["A", "B"], weight="weight", strata="stratum")
    assert pearson_p(table) == pytest.approx(0.77988847846)
    assert pearson_p(unclustered) == pytest.approx(0.83681134084)
    assert pearson_p(table.select(C=1)) == pytest.approx(0.09968958276)


def test_jackknife_replicates_agree_with_svychisq():
    clusters = SAMPLE["cluster"]
    replicates = {f"r{k}": SAMPLE["weight"] * (clusters != k) * 24 / 23 for k in range(24)}
    table = mw.tabulate(
        SAMPLE.assign(**replicates),
        ["A", "B"],
        weight="weight",
        replicates=list(replicates),
        replicate_method="jackknife",
    )
    assert pearson_p(table) == pytest.approx(0.77715966361)


def test_a_finite_population_correction_agrees_with_svychisq():
    frame = SAMPLE.assign(size=8 + 4 * SAMPLE["stratum"], share=0.1 * (1 + SAMPLE["stratum"]))
    by_size = mw.tabulate(frame, ["A", "B"], fpc="size", **DESIGN)
    by_share = mw.tabulate(frame, ["A", "B"], fpc="share", weight="weight", strata="stratum")
    assert pearson_p(by_size) == pytest.approx(0.5861572215)
    assert pearson_p(by_share) == pytest.approx(0.78659363249)


def test_a_stratified_jackknife_agrees_with_svychisq():
    frame = SAMPLE[SAMPLE["cluster"] > 2]
    replicates, factors = {}, []
    for _, members in frame.groupby("stratum"):
        m = members["cluster"].nunique()
        for k in members["cluster"].unique():
            kept = np.where(frame.index.isin(members.index), m / (m - 1), 1) * (frame.cluster != k)
            replicates[f"r{k}"] = frame["weight"] * kept
            factors.append((m - 1) / m)
    options = {"weight": "weight", "replicates": list(replicates), "replicate_scale": factors}
    table = mw.tabulate(frame.assign(**replicates), ["A", "B"], **options)
    assert pearson_p(table) == pytest.approx(0.65982748414)


def test_a_stratum_that_is_sampled_whole_adds_no_variance_however_it_is_clustered():
    frame = SAMPLE.assign(share=np.where(SAMPLE["stratum"] == 0, 1, 0.2))
    merged = frame.assign(cluster=frame["cluster"].where(frame["stratum"] > 0, 0))
    first, second = (
        mw.fit(mw.tabulate(rows, ["A", "B"], fpc="share", **DESIGN), "saturated").coefficients["se"]
        for rows in (frame, merged)
    )
    pd.testing.assert_series_equal(first, second)


def test_agreement_with_svyloglin():
    table = mw.tabulate(SAMPLE, **DESIGN)
    larger = mw.fit(table, "A*B + C")
    ours = larger.coefficients.loc[["A[1]", "C[1]", "A[1]:B[1]"]]
    assert ours["estimate"].tolist() == pytest.approx([-0.157452844, -0.109367524, -0.044673467])
    assert ours["se"].tolist() == pytest.approx([0.081563409, 0.123445538, 0.074545319])
    test = mw.compare(mw.fit(table, "mutual"), larger)[1].test
    assert test.statistic == pytest.approx(0.49426278249)
    assert "design effect 1.21" in test.p_method  # the mean of R's 1.6234 and 0.8051


@pytest.mark.parametrize("model", ["mutual", "two-way", "A*C + B + Lin(A):Lin(B)"])
def test_rescaling_the_weights_changes_no_test(model):
    tables = (mw.tabulate(SAMPLE.assign(weight=SAMPLE["weight"] * k), **DESIGN) for k in (1, 1e-5))
    first, second = (mw.fit(table, model) for table in tables)
    assert (first.g2, first.p_value, first.bic) == pytest.approx(
        (second.g2, second.p_value, second.bic)
    )
    pd.testing.assert_series_equal(first.residuals("adjusted"), second.residuals("adjusted"))
    assert first.fitted.total == pytest.approx(SAMPLE["weight"].sum())


def test_equal_weights_leave_residuals_as_they_are():
    frame = SAMPLE[["A", "B", "C"]]
    plain, weighted = mw.tabulate(frame), mw.tabulate(frame.assign(w=7), weight="w")
    ratio = mw.fit(plain, "mutual").residuals("adjusted") / mw.fit(weighted, "mutual").residuals(
        "adjusted"
    )
    np.testing.assert_allclose(ratio, np.sqrt(480 / 479))


def test_copying_each_record_within_its_cluster_adds_no_evidence():
    once, often = mw.tabulate(SAMPLE, **DESIGN), mw.tabulate(pd.concat([SAMPLE] * 20), **DESIGN)
    assert pearson_p(often) == pytest.approx(pearson_p(once))
    assert mw.search(often).best.model == mw.Model((("A",), ("B",), ("C",)))


def test_random_directions_agree_with_the_exact_traces(monkeypatch):
    frame = cluster_sample(np.random.default_rng(0), (5, 5, 5), clusters=50, size=40)
    table = mw.tabulate(frame, **DESIGN)
    exact = mw.fit(table, "two-way").p_value
    monkeypatch.setattr(design_effects, "_MOST_DIRECTIONS", 63)
    assert mw.fit(table, "two-way").p_value == pytest.approx(exact, abs=0.1)


def unequally_weighted(seed, shape, n):
    rng = np.random.default_rng(seed)
    columns = {name: rng.integers(size, size=n) for name, size in zip("ABC", shape, strict=False)}
    columns |= {"w": rng.lognormal(size=n), "id": np.arange(n)}
    return mw.tabulate(columns, weight="w", cluster="id")


def test_a_sparse_table_with_very_unequal_weights_keeps_its_level():
    """The usual Rao-Scott test rejects a third of these."""
    tables = [unequally_weighted(seed, (6, 6), 200) for seed in range(60)]
    p_values = np.array([mw.fit(table, "mutual").p_value for table in tables])
    assert np.mean(p_values < 0.05) < 0.1
    assert 0.35 < p_values.mean() < 0.65
    assert mw.independence(tables[0], "A", "B").p_value == pytest.approx(p_values[0])


def test_the_clusters_own_parts_are_those_of_the_textbook_formula():
    table = mw.tabulate(SAMPLE, ["A", "B"], **DESIGN)
    values = np.random.default_rng(0).normal(size=(table.size, 3))
    cells = np.ravel_multi_index((SAMPLE["A"] - 1, SAMPLE["B"] - 1), table.shape)
    weights = SAMPLE["weight"].to_numpy() * table.n / table.total
    scores = (values[cells] - np.average(values[cells], 0, weights)) * weights[:, None]
    totals = pd.DataFrame(scores).groupby([SAMPLE["stratum"], SAMPLE["cluster"]]).sum()
    parts = ((totals - totals.groupby("stratum").transform("mean")) ** 2).sum(axis=1) * 8 / 7
    assert CountVariance(table).own_parts(values) == pytest.approx((parts**2).sum())


def test_the_score_test_of_a_margin_is_pearsons_test_on_it():
    table = unequally_weighted(0, (5, 5, 3), 200)
    row = mw.compare(mw.fit(table, "mutual"), mw.fit(table, ". + A:B"))[1]
    assert "score test" in row.p_method
    assert row.p_value == pytest.approx(mw.independence(table.margin("A", "B"), "A", "B").p_value)


def test_corrected_tests_hold_their_level():
    rng = np.random.default_rng(2)
    fits = [
        mw.fit(mw.tabulate(cluster_sample(rng, (3, 4), spread=0.8), **DESIGN), "mutual")
        for _ in range(120)
    ]
    assert np.mean([fit.asymptotic_p < 0.05 for fit in fits]) > 0.2
    assert np.mean([fit.p_value < 0.05 for fit in fits]) < 0.1
