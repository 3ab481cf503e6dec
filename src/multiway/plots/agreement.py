"""Bangdiwala's agreement chart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from multiway.arrays import Floats
from multiway.plots import fonts, style
from multiway.plots.labels import add_labels
from multiway.plots.legend import Key, Legend
from multiway.plots.scene import Box, Rectangles, Scene, Segments
from multiway.plots.shading import EMPTY, PAINTS
from multiway.plots.tiling import Tiling
from multiway.text import number

_LAYERS = {
    "all": Key("square", EMPTY, "most that the totals allow"),
    "near": Key("square", PAINTS[3], "within one level"),
    "exact": Key("square", PAINTS[4], "exact agreement"),
}


@dataclass(frozen=True)
class AgreementChart:
    """Nested rectangles along a diagonal, one nest for each level.

    Attributes:
        raters: the variable up the side, then the one along the foot.
        layers: "all", perhaps "near", and "exact": for each level its rectangle, as x and y
            from the lower left, width and height, in counts.
    """

    raters: tuple[str, str]
    labels: Sequence[str]
    layers: dict[str, Floats]

    @property
    def legend(self) -> Legend:
        diagonal = Key("dashes", ("none", style.RED), "equal totals")
        return Legend(keys=[*(_LAYERS[layer] for layer in reversed(self.layers)), diagonal])

    def __call__(self, scene: Scene, box: Box) -> None:
        widths, heights = self.layers["all"][:, 2:].T
        tiling = Tiling(np.outer(heights[::-1], widths), (False, True), spacing=0)
        levels = dict(zip(self.raters, (self.labels[::-1], self.labels), strict=True))
        frame = add_labels(scene, box, tiling, levels, sides=("left", "bottom"), square=True)
        scene.shapes.append(Rectangles(np.array([frame]), [("#f6f7f9", style.RULE)]))
        first, second = map(fonts.one_line, self.raters)
        tips = [
            f"{fonts.one_line(label)}\n{first} {number(height)}, {second} {number(width)}, "
            f"both {number(both)}"
            for label, height, width, both in zip(
                self.labels, heights, widths, self.layers["exact"][:, 2], strict=True
            )
        ]
        for layer, rectangles in self.layers.items():
            x, y, width, height = rectangles.T * frame.width / widths.sum()
            boxes = np.column_stack([frame.x + x, frame.bottom - y - height, width, height])
            scene.shapes.append(Rectangles(boxes, [_LAYERS[layer].paint] * len(boxes), tips))
        diagonal = np.array([[frame.x, frame.bottom, frame.right, frame.y]])
        scene.shapes.append(Segments(diagonal, style.RED, 0.8, dashed=True))
