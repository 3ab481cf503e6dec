"""The page, in the Chromium on the PATH."""

import pytest

import multiway as mw
from benchmarks.browser import chromium, has_browser

pytestmark = pytest.mark.skipif(not has_browser(), reason="needs Playwright and chromium on PATH")
expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect
expect.set_options(timeout=120_000)

MUTUAL = "[Class][Gender][Age][Survived]"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, explorer):
    """The page on Titanic. It may ask nothing of another server, and may break no policy."""
    faults = []
    origin = explorer.url.rsplit("/", 2)[0]
    with browser.new_page(viewport={"width": 1400, "height": 900}) as page:
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda asked: origin in asked.url or faults.append(asked.url))
        page.goto(explorer.url)
        page.get_by_role("button", name="Titanic").click()
        expect_model(page, MUTUAL)
        yield page
    assert not faults


def expect_model(page, text):
    expect(page.locator("#model")).to_have_value(text)


def type_model(page, text):
    page.fill("#model", text)
    page.press("#model", "Enter")


def upload(page, name, content):
    page.click("#open")
    page.set_input_files("#file", {"name": name, "mimeType": "text/csv", "buffer": content})


def test_from_independence_to_a_fitting_model_by_clicks(page):
    expect(page.locator("#g2")).to_have_text("1,243.66")
    expect(page.locator("#standing")).to_have_text("does not fit")
    shaded = page.locator('#figure rect:has(title):not([fill="#e9ebee"]):not([fill="none"])')
    assert shaded.count() > 10

    page.locator("#suggestions button").first.click()
    expect_model(page, "[Class][Gender,Survived][Age]")
    page.get_by_label("Edge Class × Age").locator("circle").click()
    expect_model(page, "[Class,Age][Gender,Survived]")
    for term in "Class × Gender × Age", "Class × Gender × Survived", "Class × Age × Survived":
        page.locator("#terms").get_by_label(term, exact=True).click()
        expect(page.locator("#history tr[aria-current]")).to_contain_text(term.replace(" × ", ","))

    expect(page.locator("#g2")).to_have_text("1.69")
    expect(page.locator("#standing")).to_have_text("fits")
    expect(page.locator("#verdict")).to_contain_text("The model fits")
    expect(page.locator("#figure-status")).to_be_hidden()
    assert shaded.count() == 0
    expect(page.locator("#history-plot .point")).to_have_count(6)
    expect(page.locator("#history tbody tr").nth(1)).to_contain_text("434.47 on 1")


def test_undo_history_and_reload_keep_the_work(page):
    type_model(page, "Class*Age")
    expect_model(page, "[Class,Age][Gender][Survived]")
    page.click("#undo")
    expect_model(page, MUTUAL)
    page.reload()
    page.click("#redo")
    expect_model(page, "[Class,Age][Gender][Survived]")
    page.locator("#history").get_by_role("button", name=MUTUAL).click()
    expect_model(page, MUTUAL)


def test_a_slow_p_value_blocks_nothing(page):
    held = []
    page.route("**/api/test", lambda route: held.append(route))
    for edge in "Class × Age", "Gender × Survived":
        with page.expect_request("**/api/test"):
            page.get_by_label(f"Edge {edge}").press("Enter")
    expect(page.locator("#figure")).to_contain_text("[Class,Age][Gender,Survived]")
    expect(page.locator("#meaning")).to_contain_text("Class is associated with Age")
    expect(page.locator("#history tbody tr")).to_have_count(3)
    expect(page.locator("#p")).to_have_text("…")
    held[-1].continue_()
    fit = mw.fit(mw.datasets.titanic(), "[Class,Age][Gender,Survived]")
    expect(page.locator("#p")).to_have_text(fit.p.brief())


def test_variables_and_levels_are_chosen_ordered_and_merged(page):
    variables = page.locator("#variables")
    variables.get_by_label("Age", exact=True).click()
    expect_model(page, "[Class][Gender][Survived]")
    page.get_by_label("Move Survived up").click()
    expect_model(page, "[Class][Survived][Gender]")
    page.get_by_label("Levels of Class").click()
    page.get_by_label("Move Crew up").click()
    expect(variables.locator(".levels label")).to_have_text(["1st", "2nd", "Crew", "3rd"])
    for level in "1st", "2nd":
        variables.get_by_label(level, exact=True).check()
    page.get_by_role("button", name="Merge").click()
    expect(variables.locator(".levels label")).to_have_text(["1st + 2nd", "Crew", "3rd"])
    page.select_option("#display", "odds-ratios")
    expect(page.locator("#figure img")).not_to_have_js_property("naturalWidth", 0)
    page.select_option("#display", "sieve")
    page.select_option("#shading", "deviance")
    expect(page.locator("#figure")).to_contain_text("deviance residual")

    for format, start in ("png", b"\x89PNG"), ("pdf", b"%PDF"), ("py", b"import multiway"):
        page.click("#download")
        with page.expect_download(timeout=120_000) as download:
            page.click(f"[data-format={format}]")
        content = download.value.path().read_bytes()
        assert content.startswith(start)
    assert b"mw.sieve(fit, residuals='deviance')" in content


def test_an_upload_leads_to_the_choice_of_its_count_column(page):
    upload(page, "shop.csv", b"Day,Sold,n\nMon,yes,30\nMon,no,10\nTue,yes,5\nTue,no,25\nTue,no,7\n")
    expect(page.locator("#reading .problem")).to_contain_text("could be a count")
    page.get_by_label("Count column").select_option("n")
    page.get_by_role("button", name="Read", exact=True).click()
    expect_model(page, "[Day][Sold]")
    expect(page.locator("h1")).to_have_text("shop.csv4 cells, n = 77")


def test_typed_labels_stay_text(page, odd_csv):
    page.click("#open")
    page.fill("#typed", odd_csv)
    page.click("#use-typed")
    page.get_by_label("Levels of <b>Kind</b>").click()
    page.locator("#suggestions button").first.click()
    expect_model(page, "[`<b>Kind</b>`,`=A1`]")
    for label in "<script>window.ran=1</script>", "$x$", "=1+1":
        expect(page.locator("#variables")).to_contain_text(label)
        expect(page.locator("#figure")).to_contain_text(label)
    assert page.locator("main :is(script, img, b)").count() == 0
    assert page.evaluate("window.ran") is None


def test_bad_input_and_limits_show_a_message_and_keep_the_work(page, tmp_path):
    type_model(page, "[Class,Age]")
    expect(page.locator("#g2")).to_have_text("1,095.34")
    for text, message in ("[Class,Aeg]", "did you mean 'Age'"), ("Age+" * 50_001, "past the limit"):
        type_model(page, text)
        expect(page.locator("#model-problem")).to_contain_text(message)
        assert page.input_value("#model") == text

    upload(page, "bad.csv", b"A,count\nx,-3\ny,4\n")
    expect(page.locator("#reading .problem")).to_contain_text("bad.csv")
    page.locator("#reading .close").click()
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(100_000_001)
    page.set_input_files("#file", tmp_path / "large.csv")
    expect(page.locator("#opening .problem")).to_contain_text("past the limit of 100 MB")
    page.keyboard.press("Escape")
    expect(page.locator("#g2")).to_have_text("1,095.34")
    expect(page.locator("#history tbody tr")).to_have_count(2)

    upload(page, "many.csv", b"A,B\n" + b"".join(b"a%d,b%d\n" % (i, i) for i in range(101)) * 3)
    expect_model(page, "[A]")
    page.locator("#variables").get_by_label("B", exact=True).click()
    expect(page.locator("#message")).to_contain_text("10,201 tiles are past the limit")
    expect(page.locator("#variables").get_by_label("B", exact=True)).not_to_be_checked()


def test_another_page_or_no_token_is_turned_away(browser, explorer):
    origin = explorer.url.rsplit("/", 2)[0]
    with browser.new_page() as page:
        assert page.goto(origin).status == 403
        expect(page.locator("body")).to_contain_text("the whole address")
        assert page.request.get(explorer.url, headers={"Host": "site.example"}).status == 403
        page.goto("about:blank")
        page.set_content(f'<form method="post" action="{explorer.url}api/upload"><button>Go')
        page.click("button")
        expect(page.locator("body")).to_contain_text("only its own page")


def test_keyboard_alone_in_a_narrow_window(page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.focus("#figure")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#figure-status")).to_be_hidden()  # the place survives the second drawing
    expect(page.locator("#readout")).to_contain_text("Class: 1st · Gender: Male")
    edge = page.get_by_label("Edge Class × Gender")
    for _ in range(8):
        if not edge.evaluate("edge => edge === document.activeElement"):
            page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(edge).to_be_checked()
    expect(edge).to_be_focused()
    page.keyboard.press("Control+z")
    expect_model(page, MUTUAL)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
