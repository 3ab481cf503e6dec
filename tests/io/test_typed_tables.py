"""Tables as they are typed, pasted from a paper, or printed by another program."""

import io

import openpyxl
import pytest

import multiway as mw

COUNTS = [[12, 18], [20, 21]]
FORMS = {
    "shares": "Sex,Yes,No\nM,12 (40%),18 (60%)\nF,20 (48.8%),21 (51.2%)",
    "a column of shares": "Sex,Smokes,n,%\nM,y,12,16.9\nM,n,18,25.4\nF,y,20,28.2\nF,n,21,29.6",
    "R": '"yes" "no"\n"M" 12 18\n"F" 20 21',
    "totals with no heading": "Sex\tYes\tNo\nM\t12\t18\t30\nF\t20\t21\t41",
    "aligned": "   yes  no\nM   12  18\nF   20  21",
    "markdown": "| Sex | Yes | No |\n|---|--:|--:|\n| M | 12 | 18 |\n| F | 20 | 21 |",
    "SPSS": ",,Smokes,,Total\n,,yes,no,\nSex,M,12,18,30\n,F,20,21,41\nTotal,,32,39,71",
    "a worded row of totals": "Age,Yes,No\nYoung,12,18\nOld,20,21\nAll ages,32,39",
    "a worded column of totals": "Sex,Yes,No,Total (n=71)\nM,12,18,30\nF,20,21,41",
}


def as_workbook(text):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for line in text.split("\n"):
        book.active.append([int(c) if c.isdecimal() else c or None for c in line.split(",")])
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_each_form_gives_the_counts(text):
    assert mw.read(text.encode()).counts.tolist() == COUNTS
    if "," in text:
        assert mw.read(as_workbook(text)).counts.tolist() == COUNTS


def test_lone_outer_labels_are_names():
    assert mw.read(FORMS["SPSS"].encode()).variables == ("Sex", "Smokes")


def test_a_level_may_have_the_word_total_in_it():
    table = mw.read(b"Operation,Yes,No\nKnee,12,18\nAnkle,20,21\nTotal hip,32,40")
    assert table.shape == (3, 2)


def test_sections_are_an_outer_variable():
    text = "Age,Yes,No\nMen,,\nYoung,12,18\nOld,20,21\nWomen,,\nYoung,11,8\nOld,2,31"
    assert mw.read(text.encode()).counts.tolist() == [COUNTS, [[11, 8], [2, 31]]]


def test_bare_counts_are_read_on_request():
    assert mw.read(b"12,18\n20,21", layout="cross", header=0).counts.tolist() == COUNTS


def test_records_under_a_short_or_a_described_header():
    expected = mw.read(b"Sex,Smokes\nM,y\nF,n\nF,y")
    assert mw.read(b"Sex\tSmokes\n1\tM\ty\n2\tF\tn\n3\tF\ty") == expected
    described = 'Your sex?,Do you smoke?\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"'
    assert mw.read(f"Sex,Smokes\n{described}\nM,y\nF,n\nF,y".encode()) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("12,18,3\n20,21,4\n7,8,19", "bare counts"),
        ("Yes,No\nM,12,18\nF,20,21", "line 1 has fewer fields"),
        ("Sex,Yes,No\nM,40%,60%\nF,50%,50%", "could hold counts"),
        ("Dose,Cases,N\nlow,3,30\nmid,8,30\nhigh,15,30", "Cases looks like a count out of N"),
        ("A,B,People\nx,u,1\nx,v,3\ny,u,4\ny,v,2", "People could be a count"),
        ("A,B,C,People\na,x,u,12\nb,y,v,18\nc,z,w,200", "People could be a count"),
        ("A;B;Summiert\nx;u;1.200\nx;v;180\ny;u;20\ny;v;21", "Summiert could be a count"),
        (",Yes,No\nSex,,\nM,12,18\nF,20,21\nAge,,\nYoung,30,8\nOld,2,31", "separate tables"),
        ("A,u,v,Total\nx,11,22,33\nx,13,24,37\nTotal,24,46,70", "the same labels"),
    ],
)
def test_what_would_be_misread_is_refused(text, message):
    with pytest.raises(mw.InputError, match=message):
        mw.read(text.encode())


def test_text_in_a_workbook_has_no_usual_decimal_mark():
    with pytest.raises(mw.InputError, match="decimal or thousands"):
        mw.read(as_workbook("A,Count\nx,2.192\ny,1.370"))
