"""Which model describes a six-way table that has more cells than records?

The program first writes patients.csv, 500 simulated patients who fall in 648 cells.
The same analysis on the command line:

    $ multiway analyze patients.csv --report patients.html
    $ multiway graph patients.csv --plot patients-graph.png
    $ multiway plot patients.csv "[Stage,Treatment][Stage,Outcome]" -o patients-mosaic.png
"""

import numpy as np
import pandas as pd

import multiway as mw


def simulate(path, size=500):
    """Write a row for each patient. Treatment and outcome both follow the stage alone."""
    rng = np.random.default_rng(2)

    def draw(chances, given=None):
        rows = np.array(chances)[np.zeros(size, int) if given is None else given]
        return rng.multinomial(1, rows).argmax(axis=1)

    age = draw([[0.2, 0.45, 0.35]])
    smoking = draw([[0.7, 0.05, 0.25], [0.4, 0.25, 0.35], [0.3, 0.55, 0.15]], age)
    stage = draw([[0.5, 0.3, 0.15, 0.05], [0.2, 0.35, 0.3, 0.15], [0.1, 0.2, 0.35, 0.35]], smoking)
    treatment = draw([[0.9, 0.1, 0], [0.6, 0.3, 0.1], [0.2, 0.4, 0.4], [0, 0.3, 0.7]], stage)
    outcome = draw([[0.8, 0.18, 0.02], [0.6, 0.3, 0.1], [0.3, 0.4, 0.3], [0.05, 0.3, 0.65]], stage)
    patients = {
        "Sex": np.take(["Female", "Male"], draw([[0.45, 0.55]])),
        "Age": np.take(["30-49", "50-69", "70+"], age),
        "Smoking": np.take(["Never", "Former", "Current"], smoking),
        "Stage": stage + 1,
        "Treatment": np.take(["Surgery", "Radiation", "Drugs"], treatment),
        "Outcome": np.take(["Remission", "Stable", "Died"], outcome),
    }
    pd.DataFrame(patients).to_csv(path, index_label="id")


simulate("patients.csv")

table = mw.read("patients.csv")
analysis = mw.analyze(table)
print(analysis)

best = analysis.best
print(mw.compare(best, mw.fit(table, "two-way")))
mw.graph_plot(best).save("patients-graph.png")
mw.mosaic(best, variables=["Stage", "Treatment", "Outcome"]).save("patients-mosaic.png")
