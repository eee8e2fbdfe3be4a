"""Styles of node roles and edge types. Shape or line style always duplicates colour."""

from collections.abc import Collection
from typing import NamedTuple

from dagwright.diagram.edges import Edge
from dagwright.present.drawing.labels import HELD_ROLE
from dagwright.present.drawing.primitives import Pen

# From Okabe and Ito's palette for colour-blind readers.
BLUE, VERMILLION = "0072b2", "d55e00"
BLACK, NEAR_BLACK, GREY, WHITE = "000000", "1c1c1c", "666666", "ffffff"
DASHED, DOTTED, LONG_DASHES = (3.5, 2.5), (1.2, 1.8), (7, 2.2)

ROLE_NAMES = {
    "exposure": "exposure",
    "outcome": "outcome",
    "adjusted": "controlled for",
    HELD_ROLE: "held fixed",
    "selected": "selected on",
    "latent": "unmeasured",
}


class Style(NamedTuple):
    text_colour: str
    node: Pen
    exposure_outcome: Pen
    conditioned: Pen
    edge: Pen
    causal_colour: str
    biasing_colour: str

    def get_node_pen(self, roles: Collection[str]) -> Pen:
        pen = self.node
        if "exposure" in roles or "outcome" in roles:
            pen = self.exposure_outcome
        elif any(role in roles for role in ("adjusted", "selected", HELD_ROLE)):
            pen = self.conditioned
        if "latent" in roles:
            return pen._replace(colour=pen.colour or self.text_colour, dashes=DASHED, fill=WHITE)
        return pen

    def get_edge_pen(self, edge: Edge, path_type: str = "") -> Pen:
        """`path_type` is "causal", "biasing", or "" for an edge on no open path."""
        if path_type == "causal":
            return Pen(self.causal_colour, 2)
        if path_type == "biasing":
            return Pen(self.biasing_colour, 1.3, LONG_DASHES)
        dashes = DOTTED if edge.lag else DASHED if edge.mark == "<->" else None
        return self.edge._replace(dashes=dashes, width=1.1 if edge.lag else self.edge.width)


STYLES = {
    "default": Style(
        text_colour=NEAR_BLACK,
        node=Pen(GREY, 0.7, fill=WHITE),
        exposure_outcome=Pen(BLUE, 1.2, fill="e2f0f9"),
        conditioned=Pen(NEAR_BLACK, 1, fill="e6e6e6"),
        edge=Pen(GREY, 0.8),
        causal_colour=BLUE,
        biasing_colour=VERMILLION,
    ),
    "plain": Style(
        text_colour=BLACK,
        node=Pen(""),
        exposure_outcome=Pen(BLACK, 0.8),
        conditioned=Pen(BLACK, 0.8),
        edge=Pen(BLACK, 0.7),
        causal_colour=BLACK,
        biasing_colour=BLACK,
    ),
}
