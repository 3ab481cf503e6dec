"""Does a father's class matter more in some countries than in others?

The program first writes mobility.dta, a simulated survey. No real country is described.
The same analysis on the command line:

    $ multiway rank mobility.dta -v father,son,country --weight weight --missing Refused
    $ multiway fit mobility.dta "country*father + country*son + Unidiff(father, son, by=country)" \
        --weight weight --missing Refused --layer-plot mobility.png
"""

import numpy as np
import pandas as pd
import pyreadstat

import multiway as mw

CLASSES = ["Salariat", "Routine non-manual", "Self-employed", "Skilled manual", "Unskilled manual"]
STRENGTHS = {"Northland": 1.0, "Eastmark": 0.7, "Southvale": 1.4, "Westshore": 1.1}


def simulate(path, size=4000):
    """Write a Stata file with value labels, weights, a refusal code and Stata's own `.a`."""
    rng = np.random.default_rng(1)
    scores = np.linspace(-1, 1, 5)
    pattern = 0.6 * np.outer(scores, scores) + np.diag([0.8, 0.2, 1.2, 0.4, 0.5])
    countries = []
    for code, strength in enumerate(STRENGTHS.values(), 1):
        chances = np.exp(strength * pattern) * np.outer(*rng.uniform(1, 2, (2, 5)))
        father, son = np.divmod(rng.choice(25, size, p=chances.ravel() / chances.sum()), 5)
        countries.append(pd.DataFrame({"country": code, "father": father + 1, "son": son + 1}))
    people = pd.concat(countries, ignore_index=True).reset_index(names="id")
    people["weight"] = rng.lognormal(0, 0.4, len(people))
    people["son"] = people["son"].mask(rng.random(len(people)) < 0.02, 99)
    people["father"] = people["father"].astype(object).mask(rng.random(len(people)) < 0.05, "a")
    classes = dict(enumerate(CLASSES, 1))
    labels = {
        "country": dict(enumerate(STRENGTHS, 1)),
        "father": classes | {"a": "Don't know"},
        "son": classes | {99: "Refused"},
    }
    pyreadstat.write_dta(
        people, path, variable_value_labels=labels, missing_user_values={"father": ["a"]}
    )


simulate("mobility.dta")

table = mw.read("mobility.dta", ["father", "son", "country"], weight="weight", missing=["Refused"])
print(mw.rank_models(table, by="country"))

margins = "country*father + country*son"
fit = mw.fit(table, f"{margins} + Unidiff(father, son, by=country)")
print(mw.compare(mw.fit(table, f"{margins} + father*son"), fit))  # do the countries differ?
print(fit)
print("The simulation used", STRENGTHS)
mw.layer_plot(fit).save("mobility.png")
