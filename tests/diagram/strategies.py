"""Random diagrams with adversarial names, and random source texts with irregular layouts."""

import random

from dagwright.diagram.attributes import ROLES, normalize_name
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram

PIECES = [
    *"ab1._-\"'\\#;,{}[]<>=@%&|`~:/+*() \t\n",
    *("->", "<->", "é", "e\u0301", "体", "हिं", "😀", "“", "”", "→", "\u2028", "\x85", "\\n", "\\N"),
    *("node", "graph", "dag", "end", "subgraph", "constructor", "NA", "from", "&amp;", "#quot;"),
    *("<br>", "%%", "//", "/*", "dagwright_", "dagitty(", "1e-3", "U_a_b", "strict"),
]
KEYS = ["why", "label", "style", "dir", "id", "observed", "bidirected", "to", "image", "comment"]


def generate_text(rng):
    return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 1, 2, 4])))


def generate_name(rng):
    while not (text := generate_text(rng)).strip():
        pass
    return normalize_name(text)


def generate_attributes(rng):
    keys = [rng.choice([*KEYS, "x" + generate_text(rng)]) for _ in range(rng.choice([0, 0, 1, 3]))]
    position = {"pos": f"{rng.uniform(-2, 2):.3f},1e-3"} if rng.random() < 0.2 else {}
    return {key: generate_text(rng) for key in keys} | position


def generate_diagram(seed, lags=True):
    rng = random.Random(seed)
    names = list(dict.fromkeys(generate_name(rng) for _ in range(rng.randrange(7))))
    nodes = {name: generate_attributes(rng) | {role: "1" for role in ROLES if rng.random() < 0.2} for name in names}
    edges = {}
    for _ in range(2 * len(names)):
        tail, head = rng.randrange(len(names)), rng.randrange(len(names))
        lag = rng.choice([0, 0, 0, 1, 2]) * lags
        if lag or tail < head:
            edge = Edge(names[tail], rng.choice(["->", "->", "<->"]), names[head], lag)
            edges[edge] = generate_attributes(rng)
    return Diagram(nodes, edges)


def generate_source(rng):
    """Return a valid text on the nodes a to h, and the comments in it."""
    comments = []

    def generate_separator(*choices):
        if rng.random() < 0.15:
            comments.append(f'# remark {len(comments)}. {{ -> "')
            return f" {comments[-1]}\n"
        return rng.choice(choices)

    def generate_endpoint(names):
        spellings = [rng.choice([name, f'"{name}"', f"“{name}”", f'""+"{name}"']) for name in names]
        if len(names) == 1 and rng.random() < 0.8:
            return spellings[0]
        suffix = rng.choice(["", "", "", " [k=2]"]) + generate_separator(" ")
        return "{" + "".join(item + suffix for item in spellings) + "}"

    def generate_statement():
        names = sorted(rng.sample("abcdefgh", rng.randint(1, 5)))
        if len(names) == 1 or rng.random() < 0.3:
            attribute_lists = ["", "[e]", "   [latent, k=1]", "[latent=false]", '[pos="1,2"]']
            return generate_endpoint(names[: rng.choice([1, 1, 2])]) + rng.choice(attribute_lists)
        split_indices = sorted(rng.sample(range(1, len(names)), rng.randint(1, min(2, len(names) - 1))))
        terms = [
            generate_endpoint(names[i:j]) for i, j in zip([0, *split_indices], [*split_indices, None], strict=True)
        ]
        chain = (generate_separator("", " ") + rng.choice(["->", "->", "<->", "→"]) + " ").join(terms)
        chain = "{" + chain + "}" if rng.random() < 0.1 else chain
        return chain + rng.choice(["", "", ' [why="x"]', " [why=y]"])

    body = "".join(generate_statement() + generate_separator(" ", ";", "\n", "\n  ") for _ in range(rng.randrange(6)))
    template = rng.choice(["dag {{{}}}", 'dag {{\n  bb="0,0,1,1"\n  {}\n}}\n', "{} a -> h"])
    return template.format(body), comments
