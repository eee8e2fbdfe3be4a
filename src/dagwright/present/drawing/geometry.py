"""Boxes and curves. A point is a complex number, in printer's points, with y downwards."""

import cmath
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

Shape = Literal["pill", "box", "tag", "hexagon"]
Curve = Sequence[complex]
"""Cubic Bézier segments, end to end: 3k + 1 points."""

TIP_LENGTH_RATIO = 0.3
"""The length of a pointed end, as a fraction of the box's height."""


class Box(NamedTuple):
    centre: complex
    width: float
    height: float
    shape: Shape = "box"

    def add_margin(self, margin: float) -> "Box":
        return self._replace(width=self.width + 2 * margin, height=self.height + 2 * margin)

    @property
    def radius(self) -> float:
        return min(self.height / 2, 14) if self.shape == "pill" else 0

    def contains_point(self, point: complex) -> bool:
        offset = point - self.centre
        inside_x, inside_y = self.width / 2 - abs(offset.real), self.height / 2 - abs(offset.imag)
        if inside_x < 0 or inside_y < 0:
            return False
        if self.shape == "hexagon" or (self.shape == "tag" and offset.real > 0):
            return inside_x >= 2 * TIP_LENGTH_RATIO * abs(offset.imag)
        corner = complex(max(self.radius - inside_x, 0), max(self.radius - inside_y, 0))
        return abs(corner) <= self.radius

    def contains_any_point(self, points: Sequence[complex]) -> bool:
        centre, max_distance = self.centre, self.width / 2 + self.height / 2
        return any(self.contains_point(point) for point in points if abs(point - centre) < max_distance)

    def overlaps_box(self, other: "Box") -> bool:
        offset = other.centre - self.centre
        return 2 * abs(offset.real) < self.width + other.width and 2 * abs(offset.imag) < self.height + other.height

    def get_corners(self) -> list[complex]:
        """Return the corners of the outline. Those of a pill are to be rounded by `radius`."""
        x, y, tip_length = self.width / 2, self.height / 2, TIP_LENGTH_RATIO * self.height
        square, pointed = [x - y * 1j, x + y * 1j], [x - tip_length - y * 1j, x, x - tip_length + y * 1j]
        right = pointed if self.shape in ("tag", "hexagon") else square
        left = pointed if self.shape == "hexagon" else square
        return [self.centre + p for p in right] + [self.centre - p for p in left]


def compute_bounds(points: Sequence[complex]) -> tuple[complex, complex]:
    xs, ys = [p.real for p in points], [p.imag for p in points]
    return complex(min(xs, default=0), min(ys, default=0)), complex(max(xs, default=0), max(ys, default=0))


def to_unit_vector(vector: complex) -> complex:
    return cmath.rect(1, cmath.phase(vector))


def build_quadratic_curve(start: complex, control: complex, end: complex) -> Curve:
    """Return the quadratic Bézier curve with control point `control`, as a cubic segment."""
    return [start, (start + 2 * control) / 3, (end + 2 * control) / 3, end]


def evaluate_curve(curve: Curve, parameter: float) -> complex:
    """Return the point at `parameter`, which runs from 0 to the number of segments."""
    start_index = 3 * min(int(parameter), len(curve) // 3 - 1)
    a, b, c, d = curve[start_index : start_index + 4]
    t = parameter - start_index // 3
    return (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d


def sample_curve(curve: Curve, spacing: float = 4) -> list[complex]:
    points = []
    for segment in range(len(curve) // 3):
        a, b, c, d = curve[3 * segment : 3 * segment + 4]
        count = math.ceil((abs(b - a) + abs(c - b) + abs(d - c)) / spacing) or 1
        points += [evaluate_curve(curve, segment + step / count) for step in range(count)]
    return [*points, curve[-1]]


def clip_curve_end(curve: Curve, is_inside: Callable[[complex], bool]) -> Curve:
    """Cut off the end of a curve that lies inside a region."""
    parameter, step = float(len(curve) // 3), 1 / 16
    while parameter > 0 and is_inside(evaluate_curve(curve, parameter)):
        parameter -= step
    for _ in range(14):
        step /= 2
        if parameter + step < len(curve) // 3 and not is_inside(evaluate_curve(curve, parameter + step)):
            parameter += step
    start_index = 3 * min(int(parameter), len(curve) // 3 - 1)
    a, b, c = curve[start_index : start_index + 3]
    t = parameter - start_index // 3
    ab, bc = a + t * (b - a), b + t * (c - b)
    return [*curve[:start_index], a, ab, ab + t * (bc - ab), evaluate_curve(curve, parameter)]
