"""Classic tables. Each function gives a `Table` whose levels are in the published order."""

import csv
from pathlib import Path

import numpy as np

from multiway.errors import check_choice
from multiway.tables.table import Table

_FOLDER = Path(__file__).parent / "tables"


def names() -> list[str]:
    """The names of the tables; each is also a function of this module."""
    return sorted(file.stem for file in _FOLDER.glob("*.csv"))


def path(name: str) -> Path:
    """A table's CSV file, which has a row per cell."""
    check_choice("dataset", name, names())
    return _FOLDER / f"{name}.csv"


def description(name: str) -> str:
    """What a table counts, and where it was published."""
    check_choice("dataset", name, names())
    return " ".join((globals()[name].__doc__ or name).split())


def load(name: str) -> Table:
    """The table of this name."""
    with path(name).open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    *columns, frequencies = zip(*rows, strict=True)
    levels = [list(dict.fromkeys(column)) for column in columns]
    cells = tuple([*map(seen.index, column)] for seen, column in zip(levels, columns, strict=True))
    counts = np.zeros([len(labels) for labels in levels])
    counts[cells] = np.array(frequencies, dtype=float)
    return Table(counts, dict(zip(header[:-1], levels, strict=True)))


def api_clusters() -> Table:
    """183 California schools in 15 sampled districts, by type and whether they met a growth target.

    Source: the one-stage cluster sample of the Academic Performance Index in R's survey package.
    """
    return load("api_clusters")


def bartlett() -> Table:
    """Survival of 960 plum root cuttings, by length and time of planting.

    Source: Bartlett (1935).
    """
    return load("bartlett")


def berkeley() -> Table:
    """4,526 applications to six graduate departments at Berkeley, by gender and outcome.

    Source: Bickel, Hammel and O'Connell (1975).
    """
    return load("berkeley")


def coal_miners() -> Table:
    """Breathlessness and wheeze of 18,282 coal miners, by age.

    Source: Ashford and Sowden (1970).
    """
    return load("coal_miners")


def deer_mice() -> Table:
    """Capture histories of 38 deer mice over six nights; 1 is caught.

    Source: Otis et al. (1978) and Huggins (1991).
    """
    return load("deer_mice")


def fungicide() -> Table:
    """Tumours in 403 mice fed a fungicide or not, by strain and sex.

    Source: Gart (1971).
    """
    return load("fungicide")


def haberman_222() -> Table:
    """A synthetic 2 × 2 × 2 table in which the no-three-way model has no ordinary estimate.

    Source: the pattern of zeros is that of Haberman (1974).
    """
    return load("haberman_222")


def hair_eye_sex() -> Table:
    """Hair and eye colour of 592 students, by sex.

    Source: Snee (1974); the split by sex is Friendly's addition.
    """
    return load("hair_eye_sex")


def housing() -> Table:
    """Satisfaction of 1,681 Copenhagen residents, by influence, type of housing and contact.

    Source: Madsen (1976).
    """
    return load("housing")


def infertility() -> Table:
    """248 women in 83 matched sets: secondary infertility by earlier abortions.

    Source: Trichopoulos et al. (1976).
    """
    return load("infertility")


def job_satisfaction() -> Table:
    """Job satisfaction of 104 workers, by gender and income.

    Source: Agresti (2002).
    """
    return load("job_satisfaction")


def lsat7() -> Table:
    """Answers of 1,000 examinees to five items of the Law School Admission Test; 1 is right.

    Source: Bock and Lieberman (1970).
    """
    return load("lsat7")


def mental() -> Table:
    """Mental health of 1,660 Manhattan residents, by their parents' socioeconomic status.

    Source: Srole et al. (1978), with the counts as in Friendly (2012).
    """
    return load("mental")


def mobility_countries() -> Table:
    """Occupations of 28,887 fathers and sons in the US, the UK and Japan.

    Source: Yamaguchi (1987).
    """
    return load("mobility_countries")


def ms_winnipeg() -> Table:
    """Two neurologists' diagnoses of multiple sclerosis in 149 Winnipeg patients.

    Source: Westlund and Kurland (1953).
    """
    return load("ms_winnipeg")


def phd_articles() -> Table:
    """Articles published by 915 doctoral students, by gender and marital status.

    Source: Long (1990).
    """
    return load("phd_articles")


def rochdale() -> Table:
    """Women's economic activity and seven other yes-or-no facts on 665 Rochdale households.

    Source: Whittaker (1990), with the labels as in R's vcd package.
    """
    return load("rochdale")


def small_332() -> Table:
    """A synthetic 3 × 3 × 2 table, small enough for exact tests by enumeration.

    Source: made for this library.
    """
    return load("small_332")


def sparse_333() -> Table:
    """A synthetic 3 × 3 × 3 table with many zeros.

    Source: made for this library.
    """
    return load("sparse_333")


def tea() -> Table:
    """Eight cups of tea: what was poured first, and the taster's guess.

    Source: Fisher's experiment (1935), with the counts as in Agresti (2010).
    """
    return load("tea")


def three_lists() -> Table:
    """A synthetic overlap of three lists that hold 565 people; 1 is listed.

    Source: made for this library.
    """
    return load("three_lists")


def titanic() -> Table:
    """The 2,201 people aboard the Titanic, by class, gender, age and survival.

    Source: Dawson (1995).
    """
    return load("titanic")


def vision_women() -> Table:
    """Grade of unaided vision in the right and left eyes of 7,477 women.

    Source: Kendall and Stuart (1961).
    """
    return load("vision_women")


def waiting_room() -> Table:
    """Satisfaction of 1,164 people with waiting time and comfort, by sex and age.

    Source: Table 1 of Cazzaro (c. 2003).
    """
    return load("waiting_room")


def wheeze() -> Table:
    """Wheezing of 537 children at ages 7 to 10, by whether the mother smoked.

    Source: Fitzmaurice and Laird (1993).
    """
    return load("wheeze")
