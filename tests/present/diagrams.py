"""Diagrams to draw."""

import random

from dagwright.diagram.edges import Edge
from dagwright.diagram.io import parse_diagram
from dagwright.diagram.model import Diagram

FIGURE_2 = parse_diagram("""dag {
  race [exposure]  decision [outcome]
  case -> {race gender age ideology decision}
  {race gender age} -> {education ideology employment decision}
  education -> {ideology employment decision}
  {ideology employment} -> decision
}""")

ALL_ROLES = parse_diagram("""dag {
  x [exposure, label="statin use"]  y [outcome, label="heart attack within five years"]
  u [latent, label="frailty"]  age [adjusted]  s [selected, label="in hospital"]
  x -> LDL -> y  x -> y [label="+"]
  age -> {x y}  u -> {s y}  x -> s  diet -> LDL  diet <-> x
}""")

LAGGED = parse_diagram("""dag {
  police [exposure]  crime [outcome]
  police -> crime  police <-> crime  poverty -> crime
  crime -> police [lag=1]  crime -> crime [lag=1]  poverty -> poverty [lag=2]
}""")

WORDS = "age income diet smoking region stress sleep weight alcohol parity asthma schooling"


def build_random_diagram(seed, node_count, edge_count, *, positions=False, max_distance=12):
    """Edges join nodes at most `max_distance` apart in a causal order; one edge in 15 is `<->`."""
    rng, words = random.Random(seed), WORDS.split()
    names = [f"{rng.choice(words)} {index}" for index in range(node_count)]
    pairs = [(a, b) for i, a in enumerate(names) for b in names[i + 1 : i + 1 + max_distance]]
    sampled_pairs = rng.sample(pairs, min(edge_count, len(pairs)))
    attributes = {
        name: {"pos": f"{rng.uniform(-2, 2):.3f},{rng.uniform(-1, 1):.3f}"} if positions else {} for name in names
    }
    attributes[names[node_count // 2 - 1]]["exposure"] = attributes[names[-1]]["outcome"] = "1"
    edge_types = ["->"] * 14 + ["<->"]
    return Diagram(attributes, {Edge(a, rng.choice(edge_types), b): {} for a, b in sampled_pairs})
