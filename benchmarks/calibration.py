"""How well the probabilities in a predictions.csv match what happened.

python benchmarks/calibration.py DIR/predictions.csv [SCALE]
"""

import sys

import numpy as np
import pandas as pd

from modeling_dsg.scales import load_scale

if __name__ == "__main__":
    rows, scale = pd.read_csv(sys.argv[1]).dropna(subset="score"), load_scale([*sys.argv, "phq9"][2])
    by_band = rows[[f"p_{name.replace(' ', '_')}" for name in scale.band_names]].to_numpy()
    outcomes = {
        "screening": (rows.p_positive.to_numpy(), scale.is_positive(rows.score)),
        "severity": (by_band.ravel(), np.eye(len(scale.band_names))[scale.band_index(rows.score)].ravel()),
    }
    for stage, (stated, happened) in outcomes.items():
        bins = pd.DataFrame({"stated": stated, "happened": happened}).groupby((5 * stated).astype(int).clip(max=4))
        error = np.average((bins.stated.mean() - bins.happened.mean()).abs(), weights=bins.size())
        print(f"{stage}: expected calibration error {error:.3f}\n{bins.mean().round(2).assign(n=bins.size())}")
