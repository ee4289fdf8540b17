"""The report in a real browser. In CI a missing Chromium is a failure, and elsewhere a skip.

The DAGs here are made up, to try the page. tests/pool/test_report.py has real ones.
"""

import os
import re
import shutil

import pytest
from analysis.made import HOSTILE, as_text, crabwrap, write_state
from offline import Offline, event, started, submitted
from offline import exited as ended

from crabwrap.testing import exited, held, killed, missing_input, out_of_memory, succeeded

ATTACK = f'{HOSTILE}<!--</dd><img src="x.png" onerror="window.owned=1">'
HOSTS = [f"glidein-compute-node-{n:02}.cluster.example.org" for n in range(30)]
LONG_LOG = "".join(f"step {n} of the calibration went well\n" for n in range(200)) + "out of luck"


def troubled(folder):
    """Its first host fails everything, for half an hour of two cores each time."""

    def on(host, **more):
        site, fit = "SiteA" if host < 10 else "SiteB", {"work_name": "fit.py", "memory_mb": 4096}
        ran = {"time": 1_800_000_000 + 600 * host, "wall_s": 1800, "cpus": 2}
        return {"host": HOSTS[host], "site": site, **ran, **fit, **more}

    lines = [exited(127, node=f"job_{n}", **on(0)) for n in (160, 161, 116, 162, 163, 164, 165, 16)]
    lines += [succeeded(node=line.node, memory_used_mb=1100, **on(5)) for line in lines[-1:]]
    lines += [succeeded(node=f"ok{n}", memory_used_mb=1000 + n, **on(n)) for n in range(1, 30)]
    skim = on(12, work_name="skim.sh", memory_mb=2048)
    lines += [out_of_memory("2100MB", node="hungry", **skim)]
    lines += [succeeded(node="hungry", memory_used_mb=3333, **{**skim, "work": None})]
    lines += [exited(1, node="buggy", log=LONG_LOG, **on(n)) for n in (13, 14, 15)]
    lines += [
        killed(11, node="silent", **on(16)),
        missing_input(node="starved", time=1_800_000_000),
    ]
    lines += [exited(2, node="chatty", log="memory is fine\nKeyError: 'run'", **on(17))]
    lines += [held(3, 0, ATTACK, node=ATTACK, log=ATTACK, **{**on(18), "site": "<img src=x>\x1b"})]
    return [write_state(folder / "my.dag", lines)]


def states(folder):
    """Four DAGs of one name."""
    dags = {}
    for name in ("running", "removed", "new", "final"):
        (folder / name).mkdir()
        last = "FINAL D a.sub" if name == "final" else "JOB D a.sub"
        dags[name] = dag = Offline(
            folder / name, f"JOB A a.sub\nJOB B a.sub\nJOB C a.sub\n{last}\n"
        )
        if name != "new":
            assert [dag.attempt(code, node) for code, node in zip((0, 0, 1), "ABC")] == [0, 0, 1]
    dags["final"].attempt(0, "C")
    dags["final"].append(submitted(99, "D").replace("crabwrap:", "") + started(99) + ended(99, 3))
    ends = {"running": "", "removed": event(9, 1, "Job was aborted."), "final": ended(1, 1)}
    for name, end in ends.items():
        log = dags[name].path / "my.crab.dag.dagman.log"
        log.write_text(event(0, 1, "Job submitted from host: <x>") + end)
    return [dag.path / "my.dag" for dag in dags.values()]


def clean(folder):
    return [write_state(folder / "my.dag", [succeeded(host=HOSTS[0], wall_s=60, time=1.8e9)])]


def many(folder):
    """The benchmark has the 100,000 nodes. Those that never failed add nothing to the page."""
    lines = [exited(1, node=f"n{n}", log=f"{'x' * 1400}\nno file {n}.root") for n in range(3027)]
    (folder / "many").write_text(as_text(lines))
    return [folder / "many"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install Debian's chromium.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser, tmp_path):
    """Whatever a test does on the page must cause no error and no request."""
    complaints, requests, pages, report = [], [], [], tmp_path / "report.html"

    def opened(make, **options):
        if make:  # with no condor_q on PATH, no schedd is asked about the made-up DAGMen
            crabwrap("report", *make(tmp_path), "-o", report, env={"PATH": ""})
        page = browser.new_page(viewport={"width": 1180, "height": 900}, **options)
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


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def search(page, query, column="name"):
    page.fill("#search", query)
    return texts(page, f"#rows .{column}")


# Each xdist worker starts a browser of its own. So there are few tests, each of several checks.


def test_the_lead_and_the_size_of_the_table(open_page):
    page = open_page(states)
    each_dag_leads_with_its_state(page)
    dags_of_one_name_are_told_apart(page)
    a_failure_that_awaits_its_retry_is_not_the_last(page)
    a_clean_dag_blames_nothing_and_counts_in_the_singular(open_page(clean))
    every_failed_node_is_found_with_its_error(open_page(many))


def test_a_troubled_dag(open_page):
    # Without the page's content security policy, the escaping itself is tested.
    page = open_page(troubled, bypass_csp=True)
    tab_follows_the_page(page)
    a_failing_host_and_each_site_have_their_cost(page)
    each_kind_has_exact_figures(page)
    the_search_ranks_names_and_knows_causes(page)
    a_cut_log_is_marked(page)
    a_failure_with_no_log_has_its_signal_or_code(page)
    users_text_is_inert(page)
    it_follows_the_theme_and_results_differ_in_texture(page)
    a_narrow_page_fits_and_can_be_read(page)
    with_no_script_it_lists_the_worst_nodes(open_page(None, java_script_enabled=False))


def each_dag_leads_with_its_state(page):
    assert texts(page, "h2")[:4] == [
        "Still running: 2 of 4 nodes done",
        "Removed: 2 of 4 nodes done",
        "Not started: 0 of 4 nodes done",
        "Failed in its FINAL node: 3 of 4 nodes done",
    ]
    assert page.locator("h2").first.bounding_box()["y"] < 150
    assert "The job exited with code 3." in texts(page, ".lead .items li")[0]
    first, second = texts(page, ".lead:nth-child(3) code")
    assert first == f"cd {os.getcwd()}" and re.fullmatch(r"crabwrap submit \S*new/my.dag", second)


def dags_of_one_name_are_told_apart(page):
    labels = ["running/my.dag", "removed/my.dag", "new/my.dag", "final/my.dag"]
    assert texts(page, ".label") == labels and page.title().startswith(", ".join(labels[:3]))
    assert sorted(texts(page, "#by-source b")) == sorted(labels)
    assert search(page, "c", "node small")[:3] == [labels[1], labels[0], labels[3]]


def a_failure_that_awaits_its_retry_is_not_the_last(page):
    assert texts(page, ".legend li") == [
        "7 succeeded",
        "1 failed, then ran again",
        "2 failed, and awaits a retry",
        "1 failed, and was the last",
    ]
    assert search(page, "awaits a retry", "state") == ["pending, awaits a retry"] * 2


def a_clean_dag_blames_nothing_and_counts_in_the_singular(page):
    said = page.inner_text("body")
    assert "Succeeded: 1 of 1 node done" in said and "No attempt failed." in said
    assert not re.search(r"worst|Troubled|By cause|Keep off|(?<![\d,.:-])1 [a-z-]+s\b", said)
    assert page.locator("#by-host .bar .succeeded").bounding_box()["width"] > 100


def every_failed_node_is_found_with_its_error(page):
    assert page.inner_text("#found") == "3,027 of 3,027 nodes"
    page.click("#more")
    assert texts(page, "#rows .name") == [f"n{n}" for n in range(100)]
    assert search(page, "n3026", "error") == ["no file 3026.root"]
    search(page, ".root")
    # Hidden, the rows cost no layout.
    page.evaluate("byId('drawn').hidden = true; while (!byId('more').hidden) drawMore();")
    errors = page.locator("#rows .error").all_text_contents()
    assert errors == [f"no file {n}.root" for n in range(3027)]


def tab_follows_the_page(page):
    place = "box => [box.getBoundingClientRect().y + scrollY, box.getBoundingClientRect().x]"
    stops = []
    for _ in range(6):
        page.keyboard.press("Tab")
        stops.append(tuple(page.locator(":focus").evaluate(place)))
    assert stops == sorted(set(stops))
    page.keyboard.press("Enter")
    assert page.locator(".node[open] h3").count()


def a_failing_host_and_each_site_have_their_cost(page):
    assert texts(page, "#by-host tr")[1] == f"{HOSTS[0]} SiteA, failed 8 of 8 runs 8.0 8.0"
    assert texts(page, "#by-site tr")[1:3] == [
        "SiteA failed 8 of 18 runs 8.0 18.0",
        "SiteB failed 5 of 27 runs 6.0 27.0",
    ]
    assert texts(page, "#savings li")[0].startswith(f"8 core-hours Keep off {HOSTS[0]}.")
    page.click("#by-host summary")
    assert set(HOSTS) < set(texts(page, "#by-host b:visible"))


def each_kind_has_exact_figures(page):
    rows = [row for row in texts(page, "#requests tr") if " memory " in row]
    assert [row.partition(" request_")[0] for row in sorted(rows)] == [
        "fit.py 41 memory 4 GB 1015 MB 1.1 GB (1,100 MB)",
        "skim.sh 1 memory 2 GB 3.3 GB (3,333 MB) 3.3 GB (3,333 MB)",
    ]


def the_search_ranks_names_and_knows_causes(page):
    assert search(page, "job_16") == ["job_16", *(f"job_{n}" for n in range(160, 166))]
    assert search(page, "Memory") == ["hungry"]
    assert search(page, "memory fine") == search(page, "keyerror NODE-17") == ["chatty"]
    assert search(page, "signal 11") == search(page, "signal") == ["silent"]
    assert "job_160" in search(page, "exit  127") and search(page, "exit 12") == []
    assert search(page, "parked") == ["starved"]
    assert search(page, "budget") == [] and page.inner_text("#found") == "0 of 14 nodes"


def a_cut_log_is_marked(page):
    search(page, "luck")
    page.click("#rows summary")
    mark, *lines = page.locator("#rows .log").last.inner_text().splitlines()
    assert "cut" in mark and lines == LONG_LOG.splitlines()[-len(lines) :]


def a_failure_with_no_log_has_its_signal_or_code(page):
    assert search(page, "silent", "error") == ["The job was killed by signal 11."]
    assert search(page, "job_160", "error") == ["The job exited with code 127."]


def users_text_is_inert(page):
    search(page, "<script>")
    page.click("#rows summary")
    assert "<script>window.owned=1</script>" in page.inner_text("#rows .log")
    seen = page.evaluate("[window.owned, document.scripts.length, document.images.length]")
    assert seen == [None, 2, 0]


def it_follows_the_theme_and_results_differ_in_texture(page):
    def brightness(part):
        colour = page.evaluate(f"getComputedStyle(document.body).{part}")
        return sum(map(int, colour[4:-1].split(",")))

    assert brightness("backgroundColor") > 600 > 200 > brightness("color")
    page.emulate_media(color_scheme="dark")
    assert brightness("color") > 600 > 200 > brightness("backgroundColor")
    textures = page.locator(".legend i").evaluate_all(
        "marks => marks.map(mark => getComputedStyle(mark).backgroundImage)"
    )
    assert len(set(textures)) == len(textures) == 6


# The smallest font, and the words of headings and cells that take more than one line.
MEASURE = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
  let smallest = Infinity;
  for (let text; text = walker.nextNode();) {
    const parent = text.parentElement, range = document.createRange();
    if (!parent.checkVisibility() || !text.data.trim()) continue;
    smallest = Math.min(smallest, parseFloat(getComputedStyle(parent).fontSize));
    if (!parent.closest("h1, h2, h3, th, td, dt")) continue;
    for (const word of text.data.matchAll(/\\w+/g)) {
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return [smallest, broken, document.documentElement.scrollWidth];
}"""


def a_narrow_page_fits_and_can_be_read(page):
    assert page.evaluate(MEASURE)[1:] == [[], 1180]
    page.set_viewport_size({"width": 360, "height": 700})
    page.click("#timeline summary")
    smallest, broken, width = page.evaluate(MEASURE)
    assert smallest >= 12 and not broken and width <= 360
    assert page.locator(".columns i").first.bounding_box()["width"] > 2


def with_no_script_it_lists_the_worst_nodes(page):
    assert texts(page, ".node")[0] == "buggy failed exit 1 3 out of luck"
    assert not page.locator("#search").is_visible()
