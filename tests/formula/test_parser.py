import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import multiway as mw
from multiway.formula.parser import parse

LEVELS = {"Hair": ["dark", "fair"], "Eye": ["blue", "brown"], "Sex": ["F", "M"]}


@pytest.mark.parametrize(
    ("text", "generators"),
    [
        ("[Hair,Eye][Sex]", "[Hair,Eye][Sex]"),
        (" [ Eye , Hair ] [Sex] [Hair]", "[Hair,Eye][Sex]"),
        ("[Hair Eye], [Sex]", "[Hair,Eye][Sex]"),
        ("[HE][S]", "[Hair,Eye][Sex]"),
        ("(HE,S)", "[Hair,Eye][Sex]"),
        ("{HE,S}", "[Hair,Eye][Sex]"),
        ("HE, S", "[Hair,Eye][Sex]"),
        ("Hair*Eye, Sex", "[Hair,Eye][Sex]"),
        ("[12][3]", "[Hair,Eye][Sex]"),
        ("Freq ~ Hair×Eye + Sex", "[Hair,Eye][Sex]"),
        ("homogeneous association", "[Hair,Eye][Hair,Sex][Eye,Sex]"),
        ("Hair*Eye + Sex", "[Hair,Eye][Sex]"),
        ("~ 1 + Hair:Eye + `Sex`", "[Hair,Eye][Sex]"),
        ("(Hair+Eye+Sex)^2", "[Hair,Eye][Hair,Sex][Eye,Sex]"),
        ("(Hair + Eye) * Sex", "[Hair,Sex][Eye,Sex]"),
        (".^2 - Hair:Eye", "[Hair,Sex][Eye,Sex]"),
        (".^3 - Hair:Eye", "[Hair,Sex][Eye,Sex]"),
        ("Hair*Eye*Sex - Hair:Eye:Sex", "[Hair,Eye][Hair,Sex][Eye,Sex]"),
        (". - Sex", "[Hair][Eye]"),
        ("Hair ⊥ Eye | Sex", "[Hair,Sex][Eye,Sex]"),
        ("Hair_||_Eye|Sex", "[Hair,Sex][Eye,Sex]"),
        ("Hair, Eye ⊥ Sex", "[Hair,Eye][Sex]"),
        ("H ⊥ E ⊥ S", "[Hair][Eye][Sex]"),
        ("mutual", "[Hair][Eye][Sex]"),
        ("Two way", "[Hair,Eye][Hair,Sex][Eye,Sex]"),
        ("saturated", "[Hair,Eye,Sex]"),
    ],
)
def test_spellings(text, generators):
    assert str(parse(text, LEVELS)) == generators


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[Hair,Eyes][Sex]", "character 7: unknown variable 'Eyes'; did you mean 'Eye'"),
        ("Hair + sex", "character 8: unknown variable 'sex'; did you mean 'Sex'"),
        ("saturatd", "did you mean 'saturated'"),
        ("[Hair,Eye", "character 10: expected ']', found the end"),
        ("Hair + ", "expected a variable, found the end"),
        ("Hair Eye", "character 6: expected an operator"),
        ("(Hair + Eye)^0", "whole number"),
        ("`Hair", "never closed"),
        ("Hair ⊥ Hair", "twice"),
        ("Sex ~ Hair", "no response"),
        ("Freq ~ Hair + Eyes", "character 15: unknown variable 'Eyes'"),
        ("[14]", "unknown variable '14'"),
        ("Hair - 1", "constant"),
        ("1", "no variable"),
        ("", "expected a variable"),
        ("__import__('os')", "character 12"),
    ],
)
def test_errors_name_the_place(text, message):
    with pytest.raises(mw.ModelError) as raised:
        parse(text, LEVELS)
    assert message in str(raised.value)


def test_initials_must_be_unambiguous():
    with pytest.raises(mw.ModelError, match="Admit, Age"):
        parse("[AG]", {"Admit": [], "Age": [], "Gender": []})
    with pytest.raises(mw.ModelError, match="did you mean 'Age'"):
        parse("[AGE]", {"Age": [], "Gender": [], "Education": []})


@pytest.mark.parametrize(
    "text", ["(" * 51 + "V0" + ")" * 51, ".^20", ".*.*.*.*.*.*.*.", "V0+" * 70_000 + "V0"], ids=len
)
def test_limits(text):
    with pytest.raises(mw.LimitError):
        parse(text, {f"V{i}": [] for i in range(400)})


@given(st.lists(st.text(min_size=1, max_size=6), min_size=1, max_size=5, unique=True), st.data())
def test_a_model_prints_as_text_that_parses_to_itself(names, data):
    subsets = st.lists(st.sampled_from(names), min_size=1, unique=True).map(tuple)
    model = mw.Model(tuple(data.draw(st.lists(subsets, min_size=1, max_size=4))))
    assert parse(str(model), dict.fromkeys(names, ())) == model


PIECES = [*LEVELS, *"HE[](),+-*:^.~|⊥`12= ", "_||_", "Lin", "by", "dark"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_text_gives_a_model_or_a_one_line_error(text):
    try:
        model = parse(text, LEVELS)
    except mw.MultiwayError as error:
        assert "\n" not in str(error)
    else:
        assert parse(str(model), LEVELS) == model
