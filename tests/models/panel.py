"""An unbalanced panel with an outcome for every family. As a script, it writes the panel as CSV."""

import sys

import numpy as np
import pandas as pd


def simulate_panel(seed=0, unit_count=40, period_count=12):
    rng = np.random.default_rng(seed)
    unit, period = np.divmod(np.arange(unit_count * period_count), period_count)
    n = len(unit)
    unit_effect, confounder, z, z2, c = rng.normal(size=unit_count)[unit] / 2, *rng.normal(size=(4, n))
    x, t = 0.6 * z + 0.3 * z2 + (confounder + unit_effect + c) / 2, rng.integers(0, 2, n)
    predictor, exposure = 0.6 * x + 0.5 * t - 0.3 * c + unit_effect, rng.uniform(1e3, 1e5, n)
    latent = predictor + confounder + rng.normal(size=n) * (1 + t)
    data = pd.DataFrame({"unit": unit, "year": 2000 + period, "x": x, "t": t, "c": c, "z": z, "z2": z2})
    data = data.assign(
        x2=z2 + confounder + rng.normal(size=n),
        g=rng.integers(1, 5, n),
        w=rng.uniform(0.5, 3, n),
        exposure=exposure,
        firm=np.where(rng.random(n) < 0.1, 1_000 + np.arange(n), rng.integers(0, 60, n)),
        y=latent,
        event=(latent > 0.2).astype(int),
        rating=np.digitize(latent, [-1, 0, 1.5]) + 1,
        censored=latent.clip(0, 3),
        count=rng.poisson(exposure / 3e4 * np.exp(predictor) * rng.gamma(2, 0.5, n)),
    )
    return data[rng.random(n) < 0.9].reset_index(drop=True)


if __name__ == "__main__":
    simulate_panel().to_csv(sys.stdout, index=False)
