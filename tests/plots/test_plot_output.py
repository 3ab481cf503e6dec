import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imread

import multiway as mw
from multiway.analysis.display_kinds import DISPLAY_KINDS, draw
from multiway.analysis.displays import mosaic
from multiway.plots import fonts
from multiway.plots.forest import estimates_plot
from multiway.plots.plot import Plot, panels
from tests.reference import load, table_of
from tests.scenes import SVG, check_layout, names_on_map, overlapping, svg_texts, tiles

SIGNATURES = {"png": b"\x89PNG", "svg": b"<", "pdf": b"%PDF"}
ODD = mw.Table(
    [[[12, 5], [7, 20]], [[9, 6], [3, 11]]],
    {
        "a\x00\"'&": ["$\\bad^$", "]]>\n<b>"],
        "<script>": ["$x$", "=1+1"],
        "$y^$": ["$x$", "=1+1"],
    },
)


def paint_line(ax):
    ax.plot([1, 2], [1, 1000])
    ax.set(yscale="log", title="$\\bad^$")
    ax.set_xticks([1, 2], ["$x^$", "<script>"])


@pytest.fixture(params=["painter", "scene"])
def plot(request):
    return Plot(paint_line) if request.param == "painter" else mosaic(table_of([[9, 2], [3, 8]]))


@pytest.mark.parametrize("format", SIGNATURES)
def test_saving_gives_the_same_bytes_each_time(plot, format, tmp_path):
    path = tmp_path / f"figure.{format.upper()}"
    plot.save(path, dpi=50)
    assert path.read_bytes().startswith(SIGNATURES[format])
    assert path.read_bytes() == pickle.loads(pickle.dumps(plot)).render(format, dpi=50)
    assert b"/Type3" not in path.read_bytes()


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "figure.png"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError):
        Plot(lambda ax: 1 / 0).save(path)
    with pytest.raises(mw.InputError, match="dpi must lie"):
        Plot(paint_line).save(path, dpi=10**6)
    with pytest.raises(mw.InputError, match=r"use \.png, \.svg or \.pdf"):
        Plot(paint_line).save(tmp_path / "figure.jpg")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("figure.png", "old")]


def test_a_notebook_gets_inline_svg_and_a_png(plot):
    assert ElementTree.fromstring(plot._repr_html_())[0].tag == f"{SVG}svg"
    assert plot._repr_png_().startswith(SIGNATURES["png"])


def test_a_plot_on_a_given_axis_stays_within_it_and_is_not_shown_twice():
    figure = Figure((8, 4), dpi=50)
    ax = figure.add_axes((0, 0, 1, 1))
    plot = mosaic(load("berkeley"), ax=ax)
    ax.set_position((0.5, 0, 0.5, 1))
    figure.savefig(picture := io.BytesIO(), format="png")
    inked = (imread(io.BytesIO(picture.getvalue()))[..., :3] < 1).any(axis=(0, 2))
    assert not inked[:200].any() and inked[200:].mean() > 0.8
    assert plot._repr_html_() is None and plot._repr_png_() is None


def test_the_png_shows_the_scene():
    plot = mosaic(table_of([[90, 20], [30, 80]]), counts=False)
    picture = imread(io.BytesIO(plot.render("png", dpi=72)))
    x, y = (tiles(plot)[:, :2] + tiles(plot)[:, 2:] / 2).astype(int).T
    red, _, blue, _ = picture[y, x].T
    assert (blue > red + 0.3).tolist() == [True, False, False, True]
    assert (red > blue + 0.3).tolist() == [False, True, True, False]


def test_text_on_a_users_axis_is_not_tex():
    figure = Figure()
    left, right = figure.subplots(1, 2)
    Plot(paint_line, ax=left)
    Plot(lambda ax: [paint_line(panel) for panel in panels(ax, 2, 1)], ax=right)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert "100" in [label.get_text() for label in left.get_yticklabels()]


def test_matplotlibs_settings_are_left_alone_also_by_threads():
    before = dict(matplotlib.rcParams)
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(lambda _: Plot(paint_line).svg(), range(3)))) == 1
    assert dict(matplotlib.rcParams) == before


def test_pyplot_is_not_imported():
    program = (
        "import sys, multiway as mw; mw.mosaic(mw.datasets.tea(), shading='none').render('png');"
        "sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("kind", DISPLAY_KINDS)
def test_labels_stay_text(kind):
    table = ODD.margin("<script>", "$y^$") if kind == "agreement" else ODD
    plot = draw(kind, table, samples=39 if kind == "half-normal" else None)
    svg = plot.svg()
    tags = {element.tag.removeprefix(SVG) for element in ElementTree.fromstring(svg).iter()}
    assert not tags & {"script", "b"}
    assert "&lt;script&gt;" in svg and "$x$" in svg and "=1+1" in svg
    assert plot.render("pdf").startswith(b"%PDF")


def test_hovering_shows_cell_count_expected_and_residual():
    tips = svg_texts(mosaic(table_of([[30, 10], [20, 40]]), shading="classic").svg(), "title")
    assert len(tips) == 4
    assert tips[0] == "A: a1\nB: b1\ncount 30, expected 20\nPearson residual +2.24"


def test_a_forest_plot_marks_intervals_without_an_end():
    columns = np.array([[2, 1, 1, 4], [np.inf, np.nan, 3, np.inf], [np.nan] * 4]).T
    plot = estimates_plot(mw.Estimates("Ratios", ["a", "b", "c"], *columns), log=True)
    (ax,) = plot.figure().axes
    drawn = {line.get_marker(): line.get_xydata().tolist() for line in ax.lines}
    assert drawn["s"] == [[2, 0]] and drawn[">"] == [[ax.get_xlim()[1], 1]]
    assert ax.artists[1].labels == ["2 (1 to 4)", "∞ (3 to ∞)", "undefined"]


def test_no_text_of_a_forest_plot_collides():
    names = [f"{'A rather long name for a stratum, ' * 2}{row}" for row in range(12)]
    estimates = mw.Estimates.wald("Wide title " * 12, names, np.arange(12) * 1e4, np.ones(12) * 900)
    figure = estimates_plot(estimates, fitted=estimates.estimate).figure()
    FigureCanvasAgg(figure).draw()
    (ax,) = figure.axes
    shown = [ax.xaxis.label, *ax.get_legend().texts, *ax.findobj(lambda a: "title" in str(a)[:40])]
    rows = np.array([text.box for labels in ax.artists for text in labels.texts()])
    rows = rows * figure.dpi / 72
    rows[:, 0], rows[:, 1] = ax.bbox.x0 + rows[:, 0], ax.bbox.y1 - rows[:, 1] - rows[:, 3]
    boxes = np.vstack([rows, [text.get_window_extent().bounds for text in shown]])
    assert len(boxes) == 27 and not len(overlapping(boxes))
    assert (boxes >= 0).all() and (boxes[:, :2] + boxes[:, 2:] <= figure.bbox.size).all()


def test_the_names_on_a_crowded_map_keep_apart_and_inside():
    counts = np.random.default_rng(0).poisson(20, (14, 6))
    levels = {v: [f"{v} number {i} of many" for i in range(n)] for v, n in (("A", 14), ("B", 6))}
    scene = names_on_map(mw.correspondence_plot(mw.correspondence(mw.Table(counts, levels))))
    check_layout(scene)
    assert sorted(text.text for text in scene.texts) == sorted(levels["A"] + levels["B"])


def test_long_labels_of_rows_stay_whole():
    names = [f"Agrees that statement {row} about the state of the economy is true" for row in "AB"]
    estimates = mw.Estimates.wald("Items", names, np.ones(2), np.ones(2))
    assert estimates_plot(estimates).figure().axes[0].artists[0].labels == names


@pytest.mark.filterwarnings("error:Glyph")
def test_another_font_supplies_missing_characters():
    rare = "\N{MATHEMATICAL FRAKTUR CAPITAL A}"  # in the STIX fonts that matplotlib ships
    assert len(fonts.families(rare)) == 2
    assert mosaic(mw.Table([3, 4], {"A": [rare, "b"]})).render("png", dpi=20)
    assert Plot(lambda ax: ax.set_xlabel(rare)).render("png", dpi=20)
