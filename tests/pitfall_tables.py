"""Two small tables whose expected results can be computed by hand."""

import pandas as pd

import dagwright as dw

TRIANGLE = dw.parse_diagram("dag { x [exposure] y [outcome] c -> {x y} x -> y }")


def build_continuous_table():
    """The effect is 2 where c is 0, and 5 where c is 1."""
    return pd.DataFrame(
        {"c": [0] * 8 + [1] * 4, "x": [0] * 6 + [1, 1, 0, 0, 1, 1], "y": [0.0, 1, 2, 0, 1, 2, 2, 4, 4, 6, 9, 11]}
    )


def build_binary_table():
    events = {(0, 0): 2, (0, 1): 5, (1, 0): 4, (1, 1): 9}
    rows = [(c, x, int(row < count)) for (c, x), count in events.items() for row in range(10)]
    return pd.DataFrame(rows, columns=["c", "x", "y"])
