import re
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.reference import check, table_path

BERKELEY, TITANIC = table_path("berkeley"), table_path("titanic")


def test_analyze_says_what_the_model_means_and_where_it_fails(run):
    result = run("analyze", BERKELEY)
    assert "Admit is independent of Gender given Dept, except in Dept A." in result.out
    assert "does not fit exactly: G² 21.74 on 6 df" in result.out
    assert re.search(r"A +Female +Admitted +89 +69.57", result.out)
    assert "SIMPSON" in result.out


def test_analyze_prefers_a_structured_model_where_one_is_better(run):
    assert "Lin(" in run("analyze", table_path("mental"), "--json").json["best"]["model"]


def test_the_report_is_one_page_in_which_labels_stay_text(run, tmp_path):
    data, report = tmp_path / "a&b.csv", tmp_path / "out.html"
    data.write_text("<i>x,y,count\n<script>,$u$,30\n<script>,v,5\nb,$u$,4\nb,v,28\n")
    assert run("analyze", data, "--report", report).status == 0
    page = report.read_text("utf-8")
    assert "<svg" in page
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|<i>|<link|src=", page)


def test_fit_with_every_extra(run):
    extras = ["--coefficients", "--residuals", "adjusted", "--odds-ratios", "Gender,Admit"]
    arguments = ["fit", BERKELEY, "[DG][DA]", *extras, "--statistic", "pearson"]
    result = run(*arguments, "--json").json
    check("berkeley.conditional", g2=result["g2"], df=result["df"], x2=result["test"]["statistic"])
    check("berkeley.residuals", adjusted=result["cells"]["residual"])
    assert "Fitted odds ratios" in run(*arguments).out


def test_search_compare_and_partition(run):
    assert run("search", BERKELEY, "--json").json["best"]["model"] == "[Dept,Gender][Dept,Admit]"
    rows = run("compare", TITANIC, "[CGA][CS][GAS]", "[CGA][CAS][GAS]", "--json").json["rows"]
    assert rows[1]["delta_df"] == 2
    assert len(run("partition", BERKELEY, "--by", "Dept", "--json").json["tests"]) == 7
    assert "Gender:Admit" in run("partition", BERKELEY, "--terms").out
    assert "3-way terms" in run("partition", BERKELEY, "--orders").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", BERKELEY, "[Dept,Gendre]"], "did you mean 'Gender'"),
        (["fit", BERKELEY, "Dept * "], "character 8"),
        (["fit", BERKELEY, "mutual", "--fixed", "Dept,Gender"], "must contain"),
        (["fit", "absent.csv", "mutual"], "absent.csv"),
        (["fit", BERKELEY], "MODEL"),
        (["analyse", BERKELEY], "did you mean 'analyze'"),
        (["search", BERKELEY, "--criterion", "bik"], "did you mean 'bic'"),
        (["analyze", BERKELEY, "--report", "absent/out.html"], "no folder"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(run, arguments, message):
    result = run(*arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_the_input_is_never_overwritten(run, tmp_path):
    data = tmp_path / "data.csv"
    data.write_bytes(BERKELEY.read_bytes())
    assert run("analyze", "--report", data, data).status == 2
    assert data.read_bytes() == BERKELEY.read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_search_cleanly(tmp_path):
    data = tmp_path / "data.csv"
    codes = np.random.default_rng(0).integers(3, size=(3000, 8))
    np.savetxt(data, codes, "%d", ",", header=",".join("ABCDEFGH"), comments="")
    command = [sys.executable, "-m", "multiway", "search", data, "--direction", "backward"]
    with subprocess.Popen([*command, "--max-clique", "3"], stderr=subprocess.PIPE) as process:
        assert b"Searching" in process.stderr.read(12)
        process.send_signal(signal.SIGINT)
        error = process.stderr.read()
    assert process.returncode == 130
    assert b"Traceback" not in error


def test_a_plain_fit_loads_no_slow_library():
    program = (
        "import sys; from multiway.app.cli.main import main; main(sys.argv[1:]);"
        "print({'pandas', 'numba', 'matplotlib', 'scipy.stats', 'networkx'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, "fit", TITANIC, "[CGA][CS][GAS]"]
    assert subprocess.check_output(command).splitlines()[-1] == b"set()"
