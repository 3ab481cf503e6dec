"""Which of 200 questions depend on each other, when nobody answers them all?

The program first writes answers.csv, 3,000 simulated respondents on ten topics of 20 questions.
The same analysis on the command line:

    $ multiway search answers.csv --missing 9 --plot questionnaire.png
"""

import numpy as np
import pandas as pd

import multiway as mw


def simulate(path, size=3000):
    """Write answers from 1 to 5. A skipped question is blank, and "don't know" is coded 9."""
    rng = np.random.default_rng(1)
    answers = {}
    for topic in "ABCDEFGHIJ":
        for number in range(1, 21):
            answer = rng.integers(1, 6, size)
            if number > 1:  # it often echoes an earlier answer on its topic
                earlier = answers[f"{topic}{rng.integers(1, number)}"]
                answer = np.where(rng.random(size) < rng.uniform(0.25, 0.6), earlier, answer)
            answers[f"{topic}{number}"] = answer
    frame = pd.DataFrame(answers, dtype="Int64")
    frame = frame.mask(rng.random(frame.shape) < 0.03, 9).mask(rng.random(frame.shape) < 0.07)
    frame.to_csv(path, index_label="respondent")


simulate("answers.csv")

table = mw.read("answers.csv", missing=[9])
found = mw.search(table)
print(found)
print(found.best.probability("A2", given={"A1": 5}))
mw.graph_plot(found).save("questionnaire.png")
