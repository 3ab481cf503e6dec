"""Reading a display's scene in tests."""

from xml.etree import ElementTree

import numpy as np

from multiway.plots.scene import Circles, Rectangles

SVG = "{http://www.w3.org/2000/svg}"


def overlapping(boxes, slack=0.01):
    """The pairs of rectangles that share some area."""
    boxes = np.reshape(boxes, (-1, 4))
    start, end = boxes[:, :2] + slack, boxes[:, :2] + boxes[:, 2:] - slack
    meets = ((start[:, None] < end) & (end[:, None] > start)).all(axis=-1)
    return np.argwhere(np.triu(meets, 1))


def check_layout(scene):
    """No text touches another, and nothing is NaN or leaves the page."""
    boxes = np.array([text.box for text in scene.texts]).reshape(-1, 4)
    assert [(scene.texts[i].text, scene.texts[j].text) for i, j in overlapping(boxes)] == []
    for shape in scene.shapes:
        assert np.isfinite(next(iter(vars(shape).values()))).all()
        if isinstance(shape, Rectangles):
            boxes = np.vstack([boxes, shape.boxes])
    assert (boxes >= 0).all()
    assert (boxes[:, :2] + boxes[:, 2:] <= (scene.width, scene.height)).all()


def tiles(plot):
    """The rectangles of the cells."""
    shapes = [s for s in plot.scene.shapes if isinstance(s, Rectangles) and s.tips]
    return np.vstack([shape.boxes for shape in shapes])


def marks(plot):
    """The tips of the marks for zeros."""
    return [tip for s in plot.scene.shapes if isinstance(s, Circles) for tip in s.tips]


def texts(plot):
    return [text.text for text in plot.scene.texts]


def svg_texts(svg, tag):
    return [element.text for element in ElementTree.fromstring(svg).iter(SVG + tag)]


def names_on_map(plot):
    """The scene of the names beside a map's points."""
    figure = plot.figure()
    figure.draw_without_rendering()
    (ax,) = figure.axes
    return ax.artists[0]._scene_for(*ax.bbox.size * 72 / figure.dpi)
