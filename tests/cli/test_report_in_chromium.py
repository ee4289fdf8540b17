"""The report in a real browser. In CI a missing Chromium is a failure, and elsewhere a skip."""

import os
import shutil

import pytest
from analysis.made import HOSTILE, crabwrap, write_state

from crabwrap.testing import exited, held, out_of_memory, succeeded

ATTACK = f'{HOSTILE}</dd></svg><img src="http://127.0.0.1:9/x" onerror="window.owned=1">'


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install Debian's chromium.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    def on(n, host="wn-a"):
        return {"time": 1_800_000_000 + 600 * n, "wall_s": 1800, "host": host, "site": "SiteA"}

    lines = [
        succeeded(node=f"fine{n}", memory_mb=2048, memory_used_mb=900, **on(n)) for n in (1, 2)
    ]
    lines += [out_of_memory("3GB", node="hungry", **on(3)), succeeded(node="hungry", **on(4))]
    lines += [exited(1, node="buggy", log="KeyError: 'run'", **on(n, "wn-b")) for n in (5, 6, 7)]
    lines += [held(3, 0, ATTACK, node=ATTACK, log=ATTACK, **on(8, "<img src=x>\x1b"))]
    folder = tmp_path_factory.mktemp("report")
    crabwrap("report", write_state(folder / "my.dag", lines), "-o", folder / "report.html")
    return folder / "report.html"


@pytest.fixture
def open_page(browser, report):
    """Whatever a test does on the page must cause no error and no request."""
    complaints, requests, pages = [], [], []

    def opened(width=1200, **options):
        page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.close()
    assert complaints == []
    assert set(requests) == {report.as_uri()}


@pytest.mark.parametrize("width", [1200, 360])
def test_every_plot_is_drawn_and_the_page_fits(open_page, width):
    page = open_page(width)
    for plot in ("time", "waste", "host", "site", "memory"):
        marks = page.locator(f"#plot-{plot} > svg .series :is(rect, circle)").all()
        assert any(
            min(mark.bounding_box()[side] for side in ("width", "height")) > 2 for mark in marks
        )
    page.locator(".node > summary").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_search_narrows_the_table_and_a_row_opens_into_its_attempts(open_page):
    page = open_page()
    rows = page.locator(".node:visible")
    assert rows.count() == 3
    page.fill("#search", "keyerror WN-B")
    assert rows.locator("summary b").all_inner_texts() == ["buggy"]
    assert page.locator("#found").inner_text() == "1 of 3"
    assert rows.locator("h3:visible").count() == 0
    rows.locator("summary").click()
    assert rows.locator("h3:visible").count() == 3
    page.fill("#search", "")
    assert rows.count() == 3


@pytest.mark.parametrize("bypass_csp", [False, True])
def test_a_script_in_a_jobs_error_is_inert(open_page, bypass_csp):
    """Also without the page's content security policy, so that the escaping itself is tested."""
    page = open_page(bypass_csp=bypass_csp)
    page.fill("#search", "<script>")
    page.locator(".node:visible > summary").click()
    assert "<script>window.owned=1</script>" in page.locator(".log:visible").inner_text()
    assert page.evaluate("[window.owned, document.scripts.length, document.images.length]") == [
        None,
        1,
        0,
    ]


def test_it_follows_the_theme_and_results_differ_in_texture(open_page):
    def brightness(page, part):
        colour = page.evaluate(f"getComputedStyle(document.body).{part}")
        return sum(map(int, colour[4:-1].split(",")))

    light, dark = open_page(color_scheme="light"), open_page(color_scheme="dark")
    assert brightness(light, "backgroundColor") > 600 > 200 > brightness(light, "color")
    assert brightness(dark, "color") > 600 > 200 > brightness(dark, "backgroundColor")
    fills = light.locator("#plot-time .legend rect").evaluate_all(
        "marks => marks.map(mark => getComputedStyle(mark).fill)"
    )
    assert [fill.startswith("url(") for fill in fills] == [False, True, True]
    assert len(set(fills)) == 3
