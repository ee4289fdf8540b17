import re

import pytest
from analysis.made import Log, as_text, crabwrap, write_state

from crabwrap.cli.report import page
from crabwrap.testing import exited, killed, out_of_memory, resubmitted, succeeded


def report(lines):
    return crabwrap("report", "-", "-o", "-", stdin=as_text(lines)).stdout


def figures(html, plot):
    figure = html.partition(f'id="plot-{plot}"')[2].partition("</figure>")[0]
    return [re.findall("<td>(.*?)</td>", row) for row in figure.split("<tr>")[2:]]


def test_the_plots_have_the_figures():
    at = {"time": 1_800_000_000, "wall_s": 3600}
    html = report(
        [
            out_of_memory("4GB", host="a", site="S", cpus=4, **at),
            succeeded(host="b", site="S", **at),
            exited(1, node="B", host="a", site="S", **at),
        ]
    )
    assert [row[1:] for row in figures(html, "time")] == [["1", "1", "1"]]
    assert figures(html, "waste") == [
        ["memory", "1", "4 core-hours"],
        ["exit", "1", "1 core-hour"],
    ]
    assert figures(html, "host") == [["a", "1", "1"], ["b", "0", "1"]]  # not the overrun
    assert figures(html, "site") == [["S", "1", "2"]]
    assert figures(html, "memory") == [["2 GB", "4 GB", "1", "yes"]]
    assert "<b>83%</b> wasted: 5 core-hours" in html


def test_each_node_has_its_state(tmp_path):
    lines = [exited(1, node="again"), exited(1, node="mended"), succeeded(node="mended")]
    lines += [*[exited(1, node="lost")] * 3, *[exited(1, node="renewed")] * 3]
    lines += [resubmitted(node="renewed"), succeeded(node="fine")]
    html = crabwrap("report", write_state(tmp_path / "my.dag", lines), "-o", "-").stdout
    assert sorted(re.findall(r'data-state="(\w+)"><summary><b>(\w+)', html)) == [
        ("failed", "lost"),
        ("recovered", "mended"),
        ("retrying", "again"),
        ("retrying", "renewed"),
    ]


@pytest.mark.parametrize(
    "lines",
    [
        [],
        [succeeded()],
        [exited(1, time=1, wall_s=0), exited(1, time=9e14, memory_mb=0.001, memory_used_mb=9e14)],
        [exited(1, time=1, reruns=[{}, {"wall_s": 5}]), succeeded(time=4e9)],
    ],
)
def test_sparse_or_odd_histories_still_give_a_page(lines):
    assert f"<b>{len(lines)}</b> attempts" in report(lines)


def test_a_large_report_says_what_it_left_out_and_keeps_rare_causes(monkeypatch):
    monkeypatch.setattr(page, "MOST_NODES", 5)
    lines = [exited(1, node=f"n{n}", wall_s=100) for n in range(50)] + [killed(node="rare")]
    html = report(lines)
    assert "46 of 51 troubled nodes" in html
    assert "<b>rare</b>" in html


def test_long_logs_cannot_make_it_large(monkeypatch):
    monkeypatch.setattr(page, "MOST_TABLE_BYTES", 300_000)
    html = report([exited(1, node=f"n{n % 20}", log="<" * 9000) for n in range(400)])
    assert len(html) < 350_000
    assert "Left out: 8 attempts" in html
    assert 'id="left-out"' in html


def test_the_file_is_named_after_the_source_and_never_replaces_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.log").write_text(Log().run(1, "A", 1).text)
    assert crabwrap("report", "jobs.log").stdout == "jobs.log.html\n"
    assert "exited with code 1" in (tmp_path / "jobs.log.html").read_text(encoding="utf-8")
    assert "is a source" in crabwrap("report", "jobs.log", "-o", "./jobs.log", code=2).stderr
    assert "cannot be written" in crabwrap("report", "jobs.log", "-o", "no/x.html", code=2).stderr
