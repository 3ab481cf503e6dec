import asyncio
import bz2
import csv
import gzip
import io
import lzma
import re
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import httpx
import numpy as np
import pytest

import multiway as mw
from multiway.analysis.display_kinds import DISPLAY_KINDS
from multiway.app.explorer import uploads
from multiway.app.explorer import worker as workers
from multiway.errors import InputError, ModelError, MultiwayError

TITANIC = {"source": "titanic"}


def answer(api, path, request):
    response = api.post(path, json=request)
    assert response.status_code == 200, response.text
    return response.content if path == "download" else response.json()


def refusal(response):
    assert response.status_code in (400, 413), response.text
    return response.json()["error"]


def uploaded(api, content, name=None):
    response = api.post("upload", content=content, params={"name": name} if name else {})
    return {"source": response.json()["source"]}


def reproduced(api, view, **namespace):
    """Run the Python lines, and check that they draw the figure that the page offers."""
    exec(answer(api, "download", view | {"format": "py"}).decode(), namespace)
    assert namespace["plot"].render("svg") == answer(api, "download", view | {"format": "svg"})
    return namespace


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_statistics_are_the_librarys_and_main_effects_stay(api):
    view = TITANIC | {"model": "[Class,Gender,Age]"}
    fit = mw.fit(mw.datasets.titanic(), "[Class,Gender,Age][Survived]")
    shown = answer(api, "view", view)
    assert shown["model"] == str(fit.model)
    assert shown["statistics"]["g2"] == "671.96"
    assert shown["statistics"]["bic"] == f"{fit.bic:.2f}"
    assert answer(api, "test", view)["p"] == fit.p.brief()


def test_symmetry_is_not_turned_into_quasi_symmetry(api):
    shown = answer(api, "view", {"source": "vision_women", "model": "symmetry"})
    assert (shown["statistics"]["g2"], shown["statistics"]["df"]) == ("19.25", "6")


def test_a_model_is_cut_down_to_fewer_variables(api):
    generators = [["Class", "Gender", "Age"], ["Age", "Survived"]]
    view = TITANIC | {"variables": ["Survived", "Class", "Gender"], "model": generators}
    assert answer(api, "view", view)["model"] == "[Survived][Class,Gender]"


@pytest.mark.parametrize("display", DISPLAY_KINDS)
def test_every_display_is_drawn_and_reproduced(api, display):
    view = {"source": "berkeley", "model": "two-way", "display": display, "shading": "deviance"}
    if display == "agreement":
        assert "problem" in answer(api, "view", view)["figure"]
        view |= {"source": "vision_women", "model": "mutual"}
    shown = answer(api, "view", view)
    figure = answer(api, "figure", view) if shown["provisional"] else shown["figure"]
    assert (figure.get("svg") or figure["image"]).startswith("<svg")
    assert not re.search("<style| style=", figure.get("svg", ""))
    reproduced(api, view)


def test_python_lines_repeat_the_arrangement_and_the_history(api, capsys):
    changes = [
        {"variable": "Class", "levels": ["1st", "2nd"], "into": "Upper"},
        {"variable": "Class", "levels": ["Crew", "3rd", "Upper"]},
    ]
    view = TITANIC | {"variables": ["Survived", "Class"], "changes": changes}
    names = reproduced(api, view | {"tried": ["mutual", "saturated"]})
    assert names["table"].counts.tolist() == [[673, 528, 289], [212, 178, 321]]
    assert "Lowest BIC: 2" in capsys.readouterr().out


@pytest.mark.parametrize("name", [None, "it's\n.csv"])
def test_odd_labels_stay_text_in_every_download(api, odd_csv, name):
    view = uploaded(api, odd_csv.encode(), name)
    Path(answer(api, "view", view)["source"]["name"]).write_text(odd_csv, "utf-8")
    assert reproduced(api, view)["table"] == mw.read(odd_csv.encode())
    for format in ("svg", "html"):
        text = answer(api, "download", view | {"format": format}).decode()
        assert "&lt;script&gt;" in text and "$x$" in text
        assert not re.search("<(script|img|b)[ >]", text)
    text = answer(api, "download", view | {"format": "csv"}).decode("utf-8-sig")
    header, *rows = csv.reader(io.StringIO(text))
    assert header == ["<b>Kind</b>", "'=A1", "observed", "expected", "pearson_residual"]
    assert "'=1+1" in [row[0] for row in rows]
    observed, expected, residual = np.array([row[2:] for row in rows], dtype=float).T
    assert np.allclose(residual, (observed - expected) / np.sqrt(expected))


def test_the_weight_column_can_be_chosen(api):
    rows = [("a", "u")] * 30 + [("a", "v"), ("b", "u")] * 20 + [("b", "v")] * 30
    text = "X,Y,size\n" + "".join(f"{x},{y},250.5\n" for x, y in rows)
    view = uploaded(api, text)
    assert answer(api, "columns", view) == ["X", "Y", "size"]
    view["reading"] = {"weight": "size", "count": None, "variables": []}
    assert answer(api, "view", view)["size"] == "4 cells, n = 100"
    assert reproduced(api, view)["fit"].table.weighted


def test_each_explorer_serves_its_own_table_from_python(connect):
    levels = {"A": ["x", "y", "z"], "B": [1, 2]}
    for counts in [[0, 5.5], [7, 3], [2, 9]], [[0, 4e9], [1e9, 3e9], [2e9, 9e9]]:
        table = mw.Table(counts, levels, structural_zeros=[("x", "1")])
        with mw.explore(table, "[A][B]", browser=False, wait=False) as explorer:
            api = connect(explorer)
            view = api.get("start").json()["view"]
            shown, names = answer(api, "view", view), {}
            exec(answer(api, "download", view | {"format": "py"}).decode(), names)
        assert names["table"] == table
        assert shown["statistics"]["g2"] == f"{names['fit'].g2:,.2f}"


def test_an_ordinal_model_needs_an_order_and_leaves_the_history_without_one(api):
    pairs = [(pain, dose) for pain in ("low", "mid", "high") for dose in (1, 2, 3)]
    view = uploaded(api, "Pain,Dose\n" + "".join(f"{p},{d}\n" * (d + len(p)) for p, d in pairs))
    assert answer(api, "view", view)["unordered"] == ["Pain"]
    assert "no known order" in refusal(api.post("view", json=view | {"model": "uniform"}))
    view["tried"] = ["mutual", "uniform"]
    assert len(answer(api, "history", view)["rows"]) == 1
    view["changes"] = [{"variable": "Pain", "levels": ["low", "mid", "high"]}]
    assert [row["df"] for row in answer(api, "history", view)["rows"]] == ["4", "3"]


def test_a_wide_table_opens_on_its_first_variables(api):
    answers = np.random.default_rng(0).integers(2, size=(200, 40))
    rows = [[f"Q{i}" for i in range(40)], *answers.astype(str)]
    view = uploaded(api, "\n".join(map(",".join, rows)))
    shown = answer(api, "view", view)
    assert (len(shown["variables"]), len(shown["available"])) == (6, 40)
    too_many = api.post("view", json=view | {"variables": rows[0][:13]})
    assert "13 variables are past the limit of 12" in refusal(too_many)


def test_it_listens_on_loopback_only(explorer):
    (server,) = explorer._server.servers
    assert [listener.getsockname()[0] for listener in server.sockets] == ["127.0.0.1"]


@pytest.mark.parametrize("path", ["", "main.js", "api/start"])
def test_token_host_and_origin_are_checked(explorer, api, path):
    origin = explorer.url.rsplit("/", 2)[0]
    port = origin.rsplit(":", 1)[1]

    def status(url=explorer.url, **headers):
        return api.get(url + path, headers=headers).status_code

    assert status() == status(origin=origin) == status(host=f"localhost:{port}") == 200
    assert status(f"{origin}/") == status(f"{origin}/é/") == status(explorer.url[:-2] + "/") == 403
    assert status(host=f"site.example:{port}") == status(host="127.0.0.1") == 403
    assert status(origin="http://site.example") == status(origin="null") == 403
    assert "default-src 'none'" in api.get(explorer.url + path).headers["content-security-policy"]


def test_the_browser_is_given_an_address_that_works_once(api, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    with mw.explore(wait=False) as explorer:
        assert opened[0] != explorer.url
        assert api.get(opened[0], follow_redirects=True).url == explorer.url
        assert api.get(opened[0]).status_code == 403


def test_a_request_can_name_no_file(explorer, api, tmp_path):
    private = tmp_path / "private.csv"
    private.write_text("Hidden,count\na,1\nb,2\n")
    for source in (str(private), "../tables/titanic"):
        assert "not open" in refusal(api.post("view", json={"source": source}))
    view = uploaded(api, b"A,count\nx,3\ny,4\n", str(private))
    shown = answer(api, "view", view)
    assert (shown["variables"], shown["source"]["name"]) == (["A"], "private.csv")
    named = api.post("view", json=view | {"reading": {"path": str(private)}})
    assert "unknown reading option" in refusal(named)
    assert api.get(f"{explorer.url}..%2Froutes.py").status_code == 404


def _zipped(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", content)
    return file.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, _zipped])
def test_an_upload_may_not_unpack_past_the_limit(api, monkeypatch, pack):
    monkeypatch.setattr(uploads, "MAX_UNPACKED_BYTES", 10_000)
    assert api.post("upload?name=a", content=pack(b"a,b\n" * 2_500)).status_code == 200
    assert "unpacks" in refusal(api.post("upload?name=a", content=pack(b"a,b\n" * 2_501)))


def test_limits_on_uploads_model_text_and_tiles(api, monkeypatch):
    assert "200,000" in refusal(api.post("view", json=TITANIC | {"model": "Age+" * 60_000}))
    table = "A,B\n" + "".join(f"a{i},b{i}\n" for i in range(101)) * 3
    view = uploaded(api, table) | {"variables": ["A", "B"]}
    assert "10,201 tiles are past the limit of 10,000" in refusal(api.post("view", json=view))
    monkeypatch.setattr(uploads, "MAX_UPLOAD_BYTES", 100)
    for content in b"x" * 101, iter([b"x" * 60] * 2):
        assert "past the limit of 100" in refusal(api.post("upload", content=content))


def test_bad_uploads_push_out_no_good_one(api):
    view = uploaded(api, "A,count\nx,3\ny,4\n")
    before = answer(api, "view", view)
    for _ in range(12):
        assert "empty" in refusal(api.post("view", json=uploaded(api, b"", "bad.csv")))
    assert answer(api, "view", view) == before


@pytest.mark.parametrize(
    "fault",
    [
        {"source": 3},
        {"model": 3},
        {"model": ""},
        {"model": [3]},
        {"variables": [["Age"]]},
        {"variables": ["Age", "Age"]},
        {"changes": [{"variable": "Age", "levels": ["Old"]}]},
        {"changes": [None]},
        {"move": {"adds": True, "term": ["Height"]}},
        {"display": "pie"},
        {"shading": "plaid"},
        {"tried": ["mutual"] * 51},
    ],
)
def test_a_malformed_request_gets_a_message(api, fault):
    assert refusal(api.post("view", json=TITANIC | fault))


def test_an_abandoned_job_is_stopped_and_the_next_one_runs(monkeypatch):
    monkeypatch.setattr(workers, "_PATIENCE_SECONDS", 0.05)
    worker, asked = workers.Worker(), []

    async def left_after_asking():
        asked.append(True)
        return len(asked) > 1

    async def still_there():
        return False

    async def jobs():
        with pytest.raises(MultiwayError, match="cut off"):
            await worker.run(left_after_asking, time.sleep, 600)
        return await worker.run(still_there, abs, -2)

    try:
        assert asyncio.run(jobs()) == 2
    finally:
        worker.close()


def test_it_runs_beside_a_running_event_loop_until_closed(connect):
    async def cell():
        return mw.explore(mw.datasets.tea(), browser=False)

    explorer = asyncio.run(cell())
    assert explorer.url in explorer._repr_html_()
    assert connect(explorer).get(explorer.url).status_code == 200
    with pytest.raises(InputError, match="in use"):
        mw.explore(port=httpx.URL(explorer.url).port)
    explorer.close()
    assert repr(explorer) == "<Explorer, closed>"


def test_bad_arguments_are_refused_before_it_starts(run):
    with pytest.raises(ModelError):
        mw.explore(mw.datasets.tea(), "[Nothing]")
    assert "needs a FILE" in run("explore", "--count", "n").err
    assert "needs a table" in run("explore", "--model", "mutual").err
    assert "there is no file" in run("explore", "absent.csv").err


def test_the_command_serves_its_file_until_interrupted(connect):
    file = str(mw.datasets.path("berkeley"))
    program = (  # a test run in the background would pass on its deafness to Ctrl+C
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from multiway.app.cli.main import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", program, "explore", file, "-v", "Gender,Admit", "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            process.url = process.stdout.readline().split()[-1]
            api = connect(process)
            view = api.get("start").json()["view"]
            assert answer(api, "view", view)["statistics"]["g2"] == "93.45"
            wider = view | {"reading": {"variables": ["Dept", "Admit"]}}
            assert reproduced(api, wider)["table"].variables == ("Dept", "Admit")
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=30)[1], process.returncode) == ("", 0)
        finally:
            process.kill()
