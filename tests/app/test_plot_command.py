import pytest

from multiway.analysis.display_kinds import DISPLAY_KINDS
from tests.reference import table_path

BERKELEY = table_path("berkeley")


@pytest.mark.parametrize("kind", DISPLAY_KINDS)
def test_every_kind(run, tmp_path, kind):
    source = [table_path("ms_winnipeg")] if kind == "agreement" else [BERKELEY, "[DG][DA]"]
    result = run("plot", *source, "--kind", kind, "-o", tmp_path / "a.svg", "--json").json
    assert result["kind"] == kind and result["file"] == str(tmp_path / "a.svg")
    assert "<svg" in (tmp_path / "a.svg").read_text("utf-8")


def test_options_reach_the_mosaic(run):
    options = ["--show", "Admit,Gender", "--shading", "1,5", "--json"]
    result = run("plot", BERKELEY, *options).json
    assert result["observed"] == [1198, 557, 1493, 1278] and result["shades"] == [1, -2, -1, 1]


def test_it_says_what_it_wrote(run, tmp_path):
    done = run("plot", BERKELEY, "[Gender][Admit]", "-o", tmp_path / "a.png", "--dpi", 40)
    assert f"Wrote {tmp_path / 'a.png'}: [Gender][Admit]" in done.out and "Dept" in done.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name the figure with -o"),
        (["-o", "a.jpg"], "use .png, .svg or .pdf"),
        (["-o", "a.png", "--kind", "seive"], "did you mean 'sieve'"),
        (["-o", "a.png", "--by", "Dept"], "--by does not apply to --kind mosaic"),
        (["-o", "a.png", "--show", "Dep"], "did you mean 'Dept'"),
        (["-o", "a.png", "--shading", "a,b"], "two rising positive numbers"),
    ],
)
def test_bad_input_writes_nothing(run, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    done = run("plot", BERKELEY, *arguments)
    assert done.status == 2 and message in done.err and done.err.count("\n") == 1
    assert not list(tmp_path.iterdir())
