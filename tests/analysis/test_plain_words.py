import pytest

import multiway as mw
from multiway.analysis.plain_words import meaning
from tests.reference import load


@pytest.mark.parametrize(
    ("table", "model", "words"),
    [
        ("mental", "uniform", "Mental and SES are associated along their order"),
        ("mental", "uniform", "orders have a meaning. Mental: Well, Mild"),
        ("mental", "row-effects", "SES leans towards its high or low levels according to Mental."),
        ("mental", "rc", "scores that are estimated"),
        ("vision_women", "symmetry", "Right and Left are interchangeable."),
        ("vision_women", "quasi-symmetry", "interchangeable apart from their margins."),
        ("vision_women", "ordinal-quasi-symmetry", "Left is shifted towards one end"),
        ("mobility_countries", ". + Diag(Father, Son):Country", "for each level of Country."),
        (
            "mobility_countries",
            "[CF][CS] + Unidiff(Father, Son, by=Country)",
            "varies with Country.",
        ),
        ("berkeley", "[DG][DA] + Admit:Gender:Dept[A]", "an association of their own in Dept A."),
        ("berkeley", "two-way", "No association varies with a third variable."),
    ],
)
def test_terms_are_put_in_words(table, model, words):
    assert words in " ".join(meaning(mw.fit(load(table), model), checked=False))
