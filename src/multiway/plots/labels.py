"""Names and levels around a mosaic. Text is measured, so that none of it collides."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.plots import fonts, style
from multiway.plots.scene import Box, Scene, Segments, Text
from multiway.plots.tiling import Tiling

Side = Literal["left", "top", "right", "bottom"]
SIDES: tuple[Side, ...] = ("left", "top", "right", "bottom")

# How far a label may be moved off its tiles before another way to set the labels is tried.
_DRIFT = 13.0
_SMALLEST = 6.0


@dataclass(frozen=True)
class Lettering:
    """One way to set a variable's levels.

    Attributes:
        lines: each level's lines.
        along: whether they run along the side, or else point away from it.
    """

    lines: Sequence[Sequence[str]]
    size: float
    along: bool

    @cached_property
    def _measures(self) -> tuple[Floats, Floats]:
        widths = [max(fonts.width(line, self.size) for line in lines) for lines in self.lines]
        heights = [fonts.LINE * self.size * len(lines) for lines in self.lines]
        return np.array(widths), np.array(heights)

    @property
    def extents(self) -> Floats:
        """The length of the side that each label takes, with the space around it."""
        widths, heights = self._measures
        return widths + 0.7 * self.size if self.along else heights + (0.1 + 2 * self._is_wrapped)

    @property
    def depth(self) -> float:
        """How far the labels reach from the side."""
        return float(self._measures[self.along].max())

    @property
    def is_whole(self) -> bool:
        """Whether no label has lost its middle."""
        return not any("…" in line for lines in self.lines for line in lines)

    @property
    def _is_wrapped(self) -> bool:
        return any(len(lines) > 1 for lines in self.lines)


@dataclass(frozen=True)
class Placing:
    """The labels that are shown: their levels, the spans that they name, and their middles."""

    levels: Integers
    spans: Floats
    middles: Floats

    @property
    def drift(self) -> Floats:
        """How far each label's middle lies outside its span."""
        return np.abs(self.middles - np.clip(self.middles, *self.spans.T))


def place(lettering: Lettering, spans: Floats, start: float, end: float) -> Placing:
    """Put labels as near to their spans (repeats by levels by ends) as they go without touching.

    Levels repeat in the same order, so a repeat that is too narrow is left unlabelled. If even
    one repeat cannot be set, the levels with the least room go.
    """
    extents = lettering.extents
    lengths = spans[:, -1, 1] - spans[:, 0, 0]
    roomy = np.flatnonzero(lengths + 1.5 * _DRIFT >= extents.sum())
    most = max(1, int((end - start) // extents.sum()))
    repeats = np.sort(roomy[np.argsort(-lengths[roomy], kind="stable")[:most]])
    spans = spans[repeats if len(repeats) else [lengths.argmax()]]
    levels = np.tile(np.arange(len(extents)), len(spans))
    spans, extents = spans.reshape(-1, 2), extents[levels]
    if extents.sum() > end - start:
        kept = _uncrowded(spans, extents, start, end)
        levels, spans, extents = levels[kept], spans[kept], extents[kept]
    packed = np.cumsum(extents) - extents / 2
    slack = spans.mean(axis=1) - packed
    # Labels keep apart if slack never falls. This is the nearest such sequence, in the worst case.
    rising = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    return Placing(levels, spans, packed + np.clip(rising, start, end - extents.sum()))


def _uncrowded(spans: Floats, extents: Floats, start: float, end: float) -> Integers:
    """The labels that can stand at their own tiles, when the widest tiles choose first."""
    middles = np.clip(spans.mean(axis=1), start + extents / 2, end - extents / 2)
    free, kept = extents <= end - start, []
    for label in np.argsort(spans[:, 0] - spans[:, 1], kind="stable"):
        if free[label]:
            kept.append(label)
            free &= np.abs(middles - middles[label]) >= (extents + extents[label]) / 2
    return np.sort(np.array(kept, dtype=np.intp))


@dataclass(frozen=True)
class Band:
    """The strip on one side of the frame that holds a variable's levels and name."""

    name: str
    side: Side
    lettering: Lettering
    lane: float  # between the tiles and the labels, for lines that lead to moved labels
    tier: bool = False  # whether the name stands after the labels, and not behind them

    @classmethod
    def plan(
        cls,
        name: str,
        labels: Sequence[str],
        side: Side,
        spans: Floats,
        frame: Box,
        size: float,
        tier: bool = False,
    ) -> "Band":
        """Choose the most readable lettering that names enough tiles, or else names the most."""
        options = []
        for lettering in _letterings(labels, side, spans, frame, size):
            placing = place(lettering, spans, *_ends(frame, side))
            drift = placing.drift.max(initial=0)
            named = np.ptp(placing.spans, axis=1).sum() / (np.ptp(spans, axis=2).sum() or 1)
            complete = len(placing.levels) >= (spans[..., 0].size if tier else len(labels))
            near = drift <= (_DRIFT if lettering.along else 3 * _DRIFT)
            merits = (complete, near, lettering.is_whole, min(named, 1 if tier else 0.6))
            options.append((merits, lettering, drift))
            if all(merits) and named >= 0.6:
                break
        _, lettering, drift = max(options, key=lambda option: option[0])
        lane = 3.5 + (0 if drift < 1.5 else min(2 + 0.4 * drift, 16))
        return cls(name, side, lettering, lane, tier)

    @property
    def name_size(self) -> float:
        return max(self.lettering.size, 7.5)

    @property
    def overhang(self) -> float:
        """How far a tier's name reaches past the end of the side."""
        return min(fonts.width(self.name, self.name_size, True), 110) + 9 if self.tier else 0

    @property
    def depth(self) -> float:
        """How far the band reaches from the side."""
        name = fonts.LINE * self.name_size + 3 if self.name and not self.tier else 0
        return self.lane + self.lettering.depth + name

    def draw(self, scene: Scene, frame: Box, spans: Floats, offset: float = 0) -> None:
        """Add the band, `offset` away from the frame. A band behind another rules its spans."""
        flat = self.side in ("top", "bottom")
        outward = -1 if self.side in ("left", "top") else 1
        edge = (frame.x, frame.y, frame.right, frame.bottom)[SIDES.index(self.side)]

        def point(along: float, away: float) -> tuple[float, float]:
            away = edge + outward * (offset + away)
            return (along, away) if flat else (away, along)

        start, end = _ends(frame, self.side)
        placing, size = place(self.lettering, spans, start, end), self.lettering.size
        step, rules = fonts.LINE * size, []
        for level, (low, high), middle, drift in zip(
            placing.levels, placing.spans, placing.middles, placing.drift, strict=True
        ):
            lines = self.lettering.lines[level]
            for number, line in enumerate(lines):
                if self.lettering.along:
                    row = number if outward > 0 else len(lines) - 1 - number
                    text = Text(*point(middle, self.lane + (row + 0.5) * step), line, size)
                else:
                    spot = point(middle + (number - (len(lines) - 1) / 2) * step, self.lane)
                    text = Text(*spot, line, size, float((outward < 0) != flat), turned=flat)
                scene.texts.append(text)
            if offset or self.tier:
                rules.append([*point(low, 1), *point(high, 1)])
            if drift >= 1.5 and self.lane > 4:
                rules.append([*point((low + high) / 2, 1), *point(middle, self.lane - 1)])
        if rules:
            scene.shapes.append(Segments(np.array(rules), style.MUTED, 0.45))
        if self.tier:
            (name,) = fonts.wrapped(self.name, self.name_size, self.overhang - 8, 1, True)
            spot = point(end + 8, self.lane + step / 2)
            scene.texts.append(Text(*spot, name, self.name_size, 0, bold=True))
        elif self.name:
            (name,) = fonts.wrapped(self.name, self.name_size, end - start, 1, True)
            spot = point((start + end) / 2, self.depth - fonts.LINE * self.name_size / 2)
            scene.texts.append(Text(*spot, name, self.name_size, bold=True, turned=not flat))


def add_labels(
    scene: Scene,
    box: Box,
    tiling: Tiling,
    levels: Mapping[str, Sequence[str]],
    *,
    sides: Sequence[Side] | None = None,
    size: float = 8.5,
    square: bool = False,
    tiers: bool = False,
) -> Box:
    """Label a tiling along the inside of `box`, and give the frame that is left for the tiles.

    With `tiers`, the variables at the foot are named at the right of their levels.
    """
    sides = sides or alternating_sides(tiling.across)
    frame = box
    for _ in range(2):  # what fits depends on the frame, and the frame on what fits
        plans = zip(levels.items(), sides, edge_spans(tiling, frame, sides), strict=True)
        bands = [
            Band.plan(*variable, side, spans, frame, size, tiers and side == "bottom")
            for variable, side, spans in plans
        ]
        depths = ([band.depth + 3 for band in bands if band.side == side] for side in SIDES)
        frame = box.inset(*(max(sum(stack) - 3, 2) for stack in depths))
        frame = frame.inset(right=max(band.overhang for band in bands))
        frame = frame.square() if square else frame
    offsets = dict.fromkeys(SIDES, 0.0)
    for band, spans in reversed(list(zip(bands, edge_spans(tiling, frame, sides), strict=True))):
        band.draw(scene, frame, spans, offsets[band.side])
        offsets[band.side] += band.depth + 3
    return frame


def alternating_sides(across: Sequence[bool]) -> list[Side]:
    """Variables that split the same way take the two sides in turn."""
    return [SIDES[way + 2 * (across[:axis].count(way) % 2)] for axis, way in enumerate(across)]


def edge_spans(tiling: Tiling, frame: Box, sides: Sequence[Side]) -> list[Floats]:
    """For each variable, where its levels start and end along its side."""
    spans = []
    for axis, (boxes, side) in enumerate(zip(tiling.branches(frame), sides, strict=True)):
        seen = boxes.reshape(-1, 4)[tiling.on_edge(axis, side in ("right", "bottom"))]
        spans.append(np.cumsum(seen[..., int(not tiling.across[axis]) :: 2], axis=-1))
    return spans


def _ends(frame: Box, side: Side) -> tuple[float, float]:
    return (frame.x, frame.right) if side in ("top", "bottom") else (frame.y, frame.bottom)


def _letterings(
    labels: Sequence[str], side: Side, spans: Floats, frame: Box, size: float
) -> Iterator[Lettering]:
    """Ways to set the labels, the most readable first."""
    flat = side in ("top", "bottom")
    if flat and spans[0].size * 4 < frame.width:
        typical = np.median(spans[..., 1] - spans[..., 0], axis=0) - size
        for points, least in ((size, 100), (size, 55), (size - 1, 30)):
            rooms = np.clip(typical, least, 200).round().tolist()
            lines = [
                fonts.wrapped(label, points, room, 4, longest=110)
                for label, room in zip(labels, rooms, strict=True)
            ]
            yield Lettering(lines, points, True)
    room = round(float(np.clip(0.24 * (frame.height if flat else frame.width), 50, 150)))
    ways = [(size, 4, 1), (size - 1, 4, 1.5), (size - 1, 2, 1.5), (size - 1, 1, 1.5)]
    for points, most, share in (*ways, (_SMALLEST, 1, 1.5)):
        lines = [
            fonts.wrapped(label, points, share * room, most, False, 1.5 * room) for label in labels
        ]
        yield Lettering(lines, points, False)
