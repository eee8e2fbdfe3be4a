"""What the handling of missing values requires of an analysis, and its default threshold."""

from collections.abc import Callable
from typing import Any

from dagwright.effects.specification.query import EffectQuery

Analysis = Callable[[EffectQuery], Any]
"""Returns a result with the fields `n`, `columns`, `notes` and `missing_data`."""

MAX_UNIMPUTED_FRACTION = 0.05
