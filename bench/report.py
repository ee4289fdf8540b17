"""The report of a large DAG: its size, and how long Chromium takes to open and search it.

The DAG is made up: see _ended_dag.py. A page has opened once its table of nodes is painted. Each
time is the median of five, and each opening has a fresh browser context.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from bench._common import measure, said, table
from bench._ended_dag import write_dag

MOST_MB, MOST_S = 10, 3
CASES = {
    "usual": {"sound": 75, "hungry": 12, "flaky": 7.5, "buggy": 2, "slow": 3},
    "retried": {"hungry": 1},
    "failed": {"buggy": 1},
}
PAINTED = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
LISTED = "nodes.filter(node => texts[node.state] == 'failed' && node.error).map(node => node.name)"


def in_chromium(page_file, failed):
    """Seconds to open it and to find its last failed node, and the failed nodes that it lacks."""
    opens, searches = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(5):
            page, wanted = browser.new_page(), max(failed, default="fit_0")
            began = time.perf_counter()
            page.goto(page_file.as_uri())
            page.wait_for_selector("#rows .node")
            page.evaluate(PAINTED)
            opened = time.perf_counter()
            page.fill("#search", wanted)
            page.evaluate(PAINTED)
            opens.append(opened - began)
            searches.append(time.perf_counter() - opened)
            assert not failed or page.inner_text("#rows .name") == wanted
            missing = set(failed) - set(page.evaluate(LISTED))
            page.close()
    return statistics.median(opens), statistics.median(searches), missing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--only", choices=CASES)
    parser.add_argument("--keep", metavar="FOLDER", help="Copy each page there.")
    options = parser.parse_args()
    rows, missed = [], []
    for case in [options.only] if options.only else CASES:
        with tempfile.TemporaryDirectory() as name:
            dag = write_dag(name, options.nodes, CASES[case], max(options.nodes // 20, 1))
            nodes = json.loads(said("crabwrap", "status", str(dag), "--json"))["nodes"]
            failed = [node["name"] for node in nodes if node["state"] == "failed"]
            page = Path(name, f"{case}.html")
            writes, peak, code = measure(["crabwrap", "report", dag, "-o", page], dag.parent)
            assert not code
            size, (opens, searches, missing) = page.stat().st_size / 1e6, in_chromium(page, failed)
            if options.keep:
                shutil.copy(page, options.keep)
        retried = sum(node["state"] == "succeeded" and bool(node["retries"]) for node in nodes)
        figures = f"{size:.1f} MB", f"{opens:.2f} s", f"{searches:.2f} s"
        rows.append(
            [f"{len(failed):,}", f"{retried:,}", *figures, f"{writes:.0f} s, {peak:.0f} MB"]
        )
        missed += [f"{case}: {len(missing):,} failed nodes have no error there."] * bool(missing)
        missed += [f"{case}: it takes over {MOST_S} s to open."] * (opens >= MOST_S)
        # No failed node is left out, so where they all fail, the size is that of their errors.
        missed += [f"{case}: it is over {MOST_MB} MB."] * (size >= MOST_MB and case != "failed")
    table(["Failed", "Succeeded on a retry", "Size", "Opens in", "A search", "Written in"], rows)
    sys.exit("\n".join(missed) or 0)


if __name__ == "__main__":
    main()
