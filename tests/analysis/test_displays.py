import numpy as np
import pandas as pd
import pytest

import multiway as mw
from multiway.analysis import displays
from multiway.analysis.display_kinds import DISPLAY_KINDS, draw
from multiway.analysis.displays import margins, mosaic
from multiway.plots.scene import Outline
from tests.reference import load, table_of
from tests.scenes import check_layout, texts, tiles


def test_every_display_has_a_kind():
    assert sorted(kind.function for kind in DISPLAY_KINDS.values()) == displays.__all__


def test_a_table_alone_gets_mutual_independence():
    plot = mosaic(load("hair_eye_sex"))
    assert texts(plot)[:2] == ["[Hair][Eye][Sex]", "G² = 166.30 on 24 df; n = 592"]


def test_default_shading_follows_the_adjusted_p_values():
    fit = mw.fit(load("berkeley"), "[Dept,Gender][Dept,Admit]")
    shades = np.reshape(mosaic(fit).to_dict()["shades"], (6, 4))
    p = fit.cell_p_values.to_numpy().reshape(6, 4)
    assert np.array_equal(np.abs(shades), (p <= 0.05).astype(int) + (p <= 0.001))
    assert np.sign(shades[0]).tolist() == [-1, 1, 1, -1] and not shades[1:].any()


@pytest.mark.parametrize(
    ("options", "kind", "cuts"),
    [
        ({"shading": "classic"}, "pearson", (2, 4)),
        ({"residuals": "adjusted"}, "adjusted", (2, 4)),
        ({"shading": (1, 3), "residuals": "deviance"}, "deviance", (1, 3)),
    ],
)
def test_shading_by_residual(options, kind, cuts):
    fit = mw.fit(load("hair_eye_sex"), "mutual")
    residuals = fit.residuals(kind).to_numpy()
    steps = np.sign(residuals) * np.digitize(np.abs(residuals), cuts)
    assert mosaic(fit, **options).to_dict()["shades"] == steps.tolist()


def test_quick_shading_asks_for_no_simulation(monkeypatch):
    fit = mw.fit(load("rochdale"), "mutual")
    for slow in ("cell_p_values", "p_value", "simulate"):
        monkeypatch.setattr(type(fit.family), slow, None)
    assert any(mosaic(fit, shading="bonferroni").to_dict()["shades"])


@pytest.mark.parametrize("variables", [("A", "B", "C"), ("A", "C")])
@pytest.mark.parametrize("n", [40, 5000])
def test_a_true_model_is_seldom_shaded(variables, n):
    rng = np.random.default_rng(5)
    shares = rng.dirichlet(np.ones(12)).reshape(4, 3, 1) * rng.dirichlet(np.ones(4), 3)
    tables = (table_of(c.reshape(4, 3, 4)) for c in rng.multinomial(n, shares.ravel(), 150))
    fits = (mw.fit(table, "[A,B][B,C]") for table in tables)
    least = [margins.FittedMargin(fit.family, variables).cell_p_values().min() for fit in fits]
    assert np.mean(np.less_equal(least, 0.05)) <= 0.08


def test_the_margin_of_a_fit():
    fit = mw.fit(load("titanic"), "[Class,Gender,Age][Gender,Survived]")
    data = mosaic(fit, variables=["Survived", "Class"], residuals="adjusted").to_dict()
    assert data["observed"] == fit.table.margin("Survived", "Class").counts.ravel().tolist()
    assert data["expected"] == pytest.approx(fit.fitted.counts.sum(axis=(1, 2)).T.ravel())
    # Class and Survived are independent given Gender: this is the Mantel-Haenszel variance.
    counts = fit.table.margin("Gender", "Survived", "Class").counts
    n, rows, columns = (counts.sum(axis=a, keepdims=True) for a in ((1, 2), 2, 1))
    variance = (rows * columns * (n - rows) * (n - columns) / n**3).sum(axis=0)
    excess = np.subtract(data["observed"], data["expected"])
    assert data["residuals"] == pytest.approx(excess / np.sqrt(variance.ravel()))


def test_a_margin_that_the_model_fixes_is_not_shaded():
    fit = mw.fit(load("titanic"), "[Class,Gender][Age][Survived]")
    assert not any(mosaic(fit, variables=["Gender", "Class"]).to_dict()["shades"])


def test_a_margin_counts_only_the_records_that_the_fit_used():
    frame = pd.DataFrame({"A": [*"aabbab"], "B": [*"uvuvuu"], "C": [*"xyxy", None, None]})
    data = mosaic(mw.fit(mw.tabulate(frame), "mutual"), variables=["A", "B"]).to_dict()
    assert data["observed"] == [1, 1, 1, 1] and data["expected"] == pytest.approx([1, 1, 1, 1])


def test_a_margin_of_a_fit_too_wide_for_an_array():
    answers = np.random.default_rng(0).random((2000, 40)) < 0.5
    answers[:, 1] = answers[:, 0] ^ (answers[:, 2] & answers[:, 3])
    fit = mw.fit(mw.tabulate(pd.DataFrame(answers).add_prefix("V")), "mutual")
    assert mosaic(fit, variables=["V0", "V1"]).to_dict()["shades"] == [2, -2, -2, 2]
    assert not any(mosaic(fit, variables=["V5", "V6", "V7"]).to_dict()["shades"])
    with pytest.raises(mw.LimitError, match="tiles are past the limit of 10,000"):
        mosaic(fit)


@pytest.mark.parametrize("variables", [None, ["A", "B"]])
def test_rescaling_weights_changes_no_shade(variables):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.integers(0, 2, (300, 3)), columns=[*"ABC"])
    frame["w"] = rng.uniform(1, 3, 300)
    small, large = (
        mosaic(
            mw.fit(mw.tabulate(frame.assign(w=frame.w * k), weight="w"), "mutual"),
            variables=variables,
        ).to_dict()
        for k in (1, 1000)
    )
    assert large["p_values"] == pytest.approx(small["p_values"]) and not any(large["shades"])
    assert sum(large["expected"]) == pytest.approx(1000 * frame.w.sum())


def test_levels_can_be_ordered():
    table = load("hair_eye_sex").margin("Hair", "Eye")
    data = mosaic(table, order="correspondence").to_dict()
    eyes = ["Brown", "Hazel", "Green", "Blue"]
    assert data["levels"]["Eye"] in (eyes, eyes[::-1])
    assert data["observed"] == table.order(data["levels"]).counts.ravel().tolist()
    assert mosaic(table, order={"Eye": eyes}).to_dict()["levels"]["Eye"] == eyes


def test_across_chooses_the_directions():
    boxes = tiles(mosaic(table_of([[1, 3], [2, 2]]), across="A"))
    assert boxes[0, 0] == boxes[1, 0] < boxes[2, 0] and boxes[0, 1] < boxes[1, 1]


@pytest.mark.parametrize("model", [None, "two-way"])
def test_partial_g2_add_up(model):
    table = load("berkeley")
    data = displays.partial_mosaics(mw.fit(table, model) if model else table, by="Dept").to_dict()
    assert sum(panel["g2"] for panel in data["panels"]) == pytest.approx(data["g2"])
    assert [panel["df"] for panel in data["panels"]] == [None if model else 1] * 6
    if model is None:
        separate = [mw.fit(table.select(Dept=dept), "mutual").g2 for dept in "ABCDEF"]
        assert [panel["g2"] for panel in data["panels"]] == pytest.approx(separate)


def test_partial_df_allow_for_zeros():
    data = displays.partial_mosaics(load("titanic"), by="Class", shading="none").to_dict()
    assert [panel["df"] for panel in data["panels"]] == [4, 4, 4, 1] and data["df"] == 13


@pytest.mark.parametrize(
    ("independence", "last"),
    [
        ("joint", "[Hair,Eye][Sex]"),
        ("conditional", "[Hair,Sex][Eye,Sex]"),
        ("mutual", "[Hair][Eye][Sex]"),
    ],
)
def test_sequential_models(independence, last):
    table = load("hair_eye_sex")
    panels = displays.sequential_mosaics(table, independence=independence).to_dict()["panels"]
    assert [panel["model"] for panel in panels] == ["[Hair][Eye]", last]
    if independence == "joint":
        assert sum(panel["g2"] for panel in panels) == pytest.approx(mw.fit(table, "mutual").g2)


@pytest.mark.parametrize(("independence", "g2"), [("marginal", 93.45), ("conditional", 21.74)])
def test_matrix_models(independence, g2):
    plot = displays.mosaic_matrix(load("berkeley"), independence=independence)
    last = plot.to_dict()["panels"][-1]
    assert last["pair"] == ["Gender", "Admit"] and last["g2"] == pytest.approx(g2, abs=0.005)
    assert len(tiles(plot)) == (2 * (12 + 12 + 4) if independence == "marginal" else 6 * 24)


def test_fourfold_keeps_the_odds_ratio_and_its_rings_show_the_test():
    table = load("berkeley")
    outlines = [s for s in displays.fourfold(table).scene.shapes if isinstance(s, Outline)]
    radii = np.array([np.ptp(shape.points[:, 0]) for shape in outlines]).reshape(6, 12)
    a, b, c, d = table.counts.reshape(6, 4).T
    areas = radii[:, :4].T ** 2
    assert areas[0] * areas[3] / (areas[1] * areas[2]) == pytest.approx(a * d / (b * c))
    first, second = radii[:, 4:6], radii[:, 6:8]
    apart = (first.max(1) < second.min(1)) | (second.max(1) < first.min(1))
    assert apart.tolist() == [True] + [False] * 5


def test_strata_with_zeros_get_no_constant():
    table = table_of([[[5, 0], [2, 6]], [[0, 0], [4, 1]], [[0, 0], [0, 0]], [[3, 1], [2, 4]]])
    check_layout((plot := displays.fourfold(table)).scene)
    estimates = [row["estimate"] for row in plot.to_dict()["estimates"].values()]
    assert estimates == ["Infinity", None, None, pytest.approx(6)]
    assert displays.odds_ratio_plot(table).render("png", dpi=30)


def test_the_forest_plot_of_a_fit():
    data = displays.odds_ratio_plot(mw.fit(load("berkeley"), "two-way")).to_dict()
    assert data["estimates"]["Dept: A"]["estimate"] == pytest.approx(512 * 19 / (313 * 89))
    assert data["pooled"][0]["estimate"] == pytest.approx(0.9046968)
    assert data["fitted"] == pytest.approx([0.904955] * 6, rel=1e-5)


def test_agreement():
    data = displays.agreement_chart(load("ms_winnipeg")).to_dict()
    assert data["b"] == pytest.approx((38**2 + 11**2 + 5**2 + 10**2) / 6211)
    assert data["rectangles"]["all"][1] == [84, 44, 37, 47]
    assert data["rectangles"]["near"][1] == [84, 44, 5 + 11 + 14, 33 + 11 + 3]
    assert data["rectangles"]["exact"][1] == [84 + 5, 44 + 33, 11, 11]


def test_influence_agrees_with_a_poisson_regression():
    import statsmodels.formula.api as smf
    from statsmodels.genmod.families import Poisson

    table = load("hair_eye_sex")
    glm = smf.glm("count ~ Hair * Eye + Sex", table.to_frame(), family=Poisson()).fit()
    data = displays.influence_plot(mw.fit(table, "[Hair,Eye][Sex]")).to_dict()
    assert data["cooks"] == pytest.approx(glm.get_influence().cooks_distance[0], rel=1e-4)


def test_the_envelope_picks_out_department_a():
    fit = mw.fit(load("berkeley"), "[Dept,Gender][Dept,Admit]")
    data = displays.half_normal_plot(fit, samples=39).to_dict()
    above = np.abs(data["residuals"]) > data["upper"]
    assert above[-4:].all() and {cell[0] for cell in data["cells"][-4:]} == {"A"}
    assert not above[12:-4].any()
    assert data == displays.half_normal_plot(fit, samples=39).to_dict()


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("mosiac", {}, "did you mean 'mosaic'"),
        ("mosaic", {"variables": ["Hare"]}, "did you mean 'Hair'"),
        ("mosaic", {"variables": ["Hair"], "across": "Eye"}, "unknown variable 'Eye'"),
        ("mosaic", {"shading": (4, 2)}, "two rising positive numbers"),
        ("mosaic", {"residuals": "person"}, "did you mean 'pearson'"),
        ("mosaic", {"size": (0, 5)}, "between 1 and 100 inches"),
        ("mosaic", {"ax": [1]}, "one matplotlib axis"),
        ("mosaic", {"by": "Sex"}, "has no option by"),
        ("double-decker", {"variables": "Sex"}, "needs another variable"),
        ("matrix", {"variables": "Sex"}, "at least two variables"),
        ("fourfold", {}, "two variables of two levels"),
        ("agreement", {}, "needs two variables"),
        ("half-normal", {"samples": 10}, "needs 39 samples"),
    ],
)
def test_bad_options(kind, options, message):
    with pytest.raises(mw.InputError, match=message):
        draw(kind, load("hair_eye_sex"), **options)


def test_a_saturated_fit_has_a_mosaic_but_no_diagnostics():
    fit = mw.fit(load("berkeley"), "saturated")
    assert not any(mosaic(fit).to_dict()["shades"])
    with pytest.raises(mw.UnsupportedError, match="fits every cell exactly"):
        displays.influence_plot(fit)


def test_a_wide_fit_without_a_complete_record_can_be_drawn():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.choice(["no", "yes", None], (600, 40))).add_prefix("V")
    table = mw.tabulate(frame)
    fit, pair = mw.fit(table, "mutual"), table.margin("V3", "V1")
    assert table.n == 0
    assert mosaic(fit, variables=pair.variables).to_dict()["observed"] == [*pair.counts.flat]
    for kind in ("matrix", "partial", "double-decker", "sequential"):
        check_layout(draw(kind, fit, variables=["V0", "V1", "V2"]).scene)
