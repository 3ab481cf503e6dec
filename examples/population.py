"""How many people have a condition, when four registers each know only some of them?

The program first writes registers.csv, the ids on four simulated lists drawn from 3,000 people.
The same analysis on the command line:

    $ multiway recapture registers.csv --ids --plot population.png
"""

import numpy as np
import pandas as pd

import multiway as mw


def simulate(path, size=3000):
    """Write a column of ids for each list. The hospital refers many patients to the clinic."""
    rng = np.random.default_rng(1)
    ids = pd.Series([f"P{number:06}" for number in rng.choice(10**6, size, replace=False)])
    hospital = rng.random(size) < 0.25
    listed = {
        "Hospital": hospital,
        "Clinic": rng.random(size) < np.where(hospital, 0.5, 0.2),
        "Pharmacy": rng.random(size) < 0.3,
        "Insurer": rng.random(size) < 0.1,
    }
    columns = {name: ids[found].reset_index(drop=True) for name, found in listed.items()}
    pd.DataFrame(columns).to_csv(path, index=False)


simulate("registers.csv")

ranking = mw.recapture(dict(pd.read_csv("registers.csv")))
print(ranking)
print(ranking.best)
mw.recapture_plot(ranking).save("population.png")
