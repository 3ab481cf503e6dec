import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties

import multiway as mw
from multiway.analysis.display_kinds import DISPLAY_KINDS, draw
from multiway.analysis.displays import association_plot, double_decker, mosaic, sieve
from multiway.plots import fonts
from multiway.plots.relatives import ruling
from multiway.plots.scene import Box
from multiway.plots.tiling import Tiling
from tests.reference import load, table_of
from tests.scenes import check_layout, marks, overlapping, texts, tiles

SCENES = [kind for kind in DISPLAY_KINDS if kind != "odds-ratios"]
WORDS = ["no", "Neither agree nor disagree", "x" * 70, "18–24", "Wide WWW words " * 6, "東京"]


def awkward_table(seed):
    """Skewed counts with many zeros, and names and labels of every length."""
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 2, 3, 4, 9, 30], rng.integers(1, 7))
    shape = shape[np.cumprod(shape) <= 400]
    counts = rng.poisson(rng.gamma(0.4, 30, shape))
    counts.flat[rng.integers(counts.size)] += 1
    words = WORDS[: rng.integers(1, len(WORDS) + 1)]
    levels = {
        f"{rng.choice(words)} {axis}": [f"{rng.choice(words)} {level}" for level in range(size)]
        for axis, size in enumerate(shape)
    }
    return mw.Table(counts, levels)


@given(st.integers(0, 10**6))
def test_areas_are_proportional_to_counts_and_tiles_keep_apart(seed):
    counts = awkward_table(seed).counts
    across = tuple(np.random.default_rng(seed).random(counts.ndim) < 0.5)
    boxes = Tiling(counts, across).tiles(Box(10, 20, 400, 300))
    areas = boxes[:, 2] * boxes[:, 3]
    assert areas / areas.sum() == pytest.approx(counts.ravel() / counts.sum(), abs=1e-12)
    assert not len(overlapping(boxes[areas > 0]))
    assert (boxes[:, :2] >= (10, 20)).all()
    assert (boxes[:, :2] + boxes[:, 2:] <= (410 + 1e-9, 320 + 1e-9)).all()


def test_an_empty_branch_is_drawn_with_marks():
    plot = mosaic(table_of([[[5, 3], [2, 6]], [[0, 0], [4, 1]]]))
    areas = tiles(plot)[:, 2:].prod(axis=1)
    assert areas / areas[-1] == pytest.approx([5, 3, 2, 6, 4, 1])
    assert [tip.split("\ncount 0,")[0] for tip in marks(plot)] == [
        "A: a2\nB: b1\nC: c1",
        "A: a2\nB: b1\nC: c2",
    ]
    check_layout(plot.scene)


def test_structural_and_sampling_zeros_have_different_marks():
    table = table_of([[0, 3, 4], [2, 0, 5], [6, 1, 2]], structural_zeros=[("a1", "b1")])
    plot = mosaic(table)
    assert {"none observed", "cannot occur"} <= set(texts(plot))
    assert ["cannot occur" in tip for tip in marks(plot)] == [True, False]
    assert "cannot occur" not in texts(mosaic(table_of(table.counts)))


@pytest.mark.parametrize("display", [lambda fit: mosaic(fit, area="expected"), sieve])
def test_expected_areas(display):
    fit = mw.fit(load("hair_eye_sex"), "[Hair,Eye][Sex]")
    areas = tiles(display(fit))[:, 2:].prod(axis=1)
    assert areas / areas.sum() == pytest.approx(fit.fitted.counts.ravel() / fit.n)


def test_a_sieve_has_as_many_squares_as_were_observed():
    lines = ruling(np.array([[0.0, 0, 60, 20]]), np.array([48.0]))
    upright = (lines[:, 0] == lines[:, 2]).sum()
    assert (upright + 1, len(lines) - upright + 1) == (12, 4)


def test_the_area_of_a_bar_is_observed_less_expected():
    fit = mw.fit(load("hair_eye_sex"), "mutual")
    areas = tiles(association_plot(fit))[:, 2:].prod(axis=1)
    excess = np.abs(fit.residuals("raw").to_numpy())
    assert areas / areas.sum() == pytest.approx(excess / excess.sum())


def test_a_deck_is_as_high_as_its_share():
    table = load("berkeley")
    boxes = tiles(double_decker(table, response="Admit")).reshape(12, 2, 4)
    counts = table.counts.reshape(12, 2)
    assert boxes[:, 0, 3] / boxes[..., 3].sum(axis=1) == pytest.approx(counts[:, 0] / counts.sum(1))
    assert boxes[:, 0, 2] / boxes[:, 0, 2].sum() == pytest.approx(counts.sum(1) / table.n)


@pytest.mark.parametrize("size", [None, (2, 1.5), (9, 2.5)])
@pytest.mark.parametrize("kind", SCENES)
def test_no_text_collides_in_any_display(kind, size):
    table = load("ms_winnipeg" if kind == "agreement" else "titanic")
    options = {"samples": 39} if kind == "half-normal" else {}
    options |= {"shading": "bonferroni"} if "shading" in DISPLAY_KINDS[kind].options else {}
    check_layout(draw(kind, table, size=size, **options).scene)


@pytest.mark.parametrize("kind", ["mosaic", "double-decker", "association", "sequential"])
@pytest.mark.parametrize("seed", range(12))
def test_no_text_collides_on_awkward_tables(kind, seed):
    table = awkward_table(seed)
    check_layout(draw(kind if len(table.shape) > 1 else "mosaic", table, shading="classic").scene)


@pytest.mark.parametrize("name", ["titanic", "rochdale", "housing", "mobility_countries"])
def test_every_variable_and_level_is_named(name):
    table = load(name)
    shown = " ".join(texts(mosaic(table, shading="none", title="")))
    for variable, labels in table.levels.items():
        assert all(word in shown for word in (variable, *labels))


def test_a_label_stands_beside_its_own_tiles():
    plot = mosaic(table_of([[50, 10, 30], [20, 40, 25]]))
    at = {text.text: text for text in plot.scene.texts}
    boxes = tiles(plot).reshape(2, 3, 4)
    centres = boxes[..., :2] + boxes[..., 2:] / 2
    assert [at[f"a{i}"].y for i in (1, 2)] == pytest.approx(centres[:, 0, 1])
    assert [at[f"b{j}"].x for j in (1, 2, 3)] == pytest.approx(centres[0, :, 0])
    assert (at["40"].x, at["40"].y) == pytest.approx(centres[1, 1])


@pytest.mark.parametrize("bold", [False, True])
@pytest.mark.parametrize("text", ["Neither agree nor disagree", "G² = 1,024", "Größe ≤ 5", "WAVY"])
def test_measured_widths_are_those_that_matplotlib_draws(text, bold):
    font = FontProperties(family=["DejaVu Sans"], weight="bold" if bold else "normal", size=9)
    drawn = RendererAgg(10, 10, 720).get_text_width_height_descent(text, font, False)[0] / 10
    assert drawn - 0.3 <= fonts.width(text, 9, bold) <= 1.1 * drawn


def test_a_clipped_label_keeps_both_ends():
    (line,) = fonts.wrapped("Household income before tax in 2019", 8, 70, 1)
    assert line.startswith("House") and line.endswith("019") and fonts.width(line, 8) <= 70
