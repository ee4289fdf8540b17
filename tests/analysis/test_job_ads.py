import json

import pytest
from analysis.made import crabwrap, json_lines

from crabwrap import replay

USAGE = "((ResidentSetSize + 1023) / 1024)"


def ad(cluster, node="A", **more):
    named = {"DAGNodeName": node, "DAGManJobId": 1, "DAGManNodesLog": "/a/./my.dag.nodes.log"}
    ids = {"ClusterId": cluster, "ProcId": 0, "QDate": 1000 + cluster}
    return {**ids, "JobStatus": 4, "ExitCode": 0, **(named if node else {}), **more}


def as_json(ads):
    text = "\n,\n".join(json.dumps(one, indent=2) for one in ads)
    return f"[\n{text}\n]\n".replace(USAGE, f"\\/Expr({USAGE})\\/")


def as_long(ads):
    lines = ("".join(f"{k} = {json.dumps(v)}\n" for k, v in one.items()) + "\n" for one in ads)
    return "".join(lines).replace(f'"{USAGE}"', USAGE)


def as_jsonl(ads):
    """As `jq -c '.[]'` leaves it, without the backslashes of an expression."""
    return "".join(json.dumps(one) + "\n" for one in ads).replace(USAGE, f"/Expr({USAGE})/")


@pytest.fixture(params=[as_json, as_long, as_jsonl])
def history(request):
    return lambda *ads: json_lines("history", "-", stdin=request.param(ads))


def test_a_removed_hold_with_its_figures(history):
    held = ad(
        5,
        JobStatus=3,
        LastJobStatus=5,
        LastHoldReasonCode=34,
        LastHoldReasonSubCode=102,
        LastHoldReason="over the limit",
        RemoveReason="periodic",
        EnteredCurrentStatus=2000,
        LastRemoteHost="slot1@glidein_7@wn-a",
        MATCH_EXP_JOBGLIDEIN_ResourceName="SiteA",
        RequestMemory=128,
        RequestDisk=2048,
        MaxWallTimeMins=10,
        ResidentSetSize=307200,
        MemoryUsage=USAGE,
        RemoteWallClockTime=30.0,
    )
    assert history(held) == [
        {
            "node": "A",
            "job_id": "5.0",
            "time": 2000,
            "hold_code": 34,
            "hold_subcode": 102,
            "hold_reason": "over the limit",
            "remove_reason": "periodic",
            "host": "wn-a",
            "site": "SiteA",
            "memory_mb": 128,
            "disk_mb": 2,
            "runtime_s": 600,
            "memory_used_mb": 300,
            "wall_s": 30,
        }
    ]


def test_the_newest_come_first_but_are_told_last_and_a_new_dagman_is_a_resubmit(history):
    lines = history(ad(9, DAGManJobId=8), ad(3, ExitBySignal=True, ExitSignal=9), ad(2, ExitCode=1))
    told = [(line.get("exit_code"), line.get("signal"), line.get("resubmit")) for line in lines]
    assert told == [(1, None, None), (None, 9, None), (None, None, True), (0, None, None)]


def test_a_hold_that_was_released_is_no_failure(history):
    assert "hold_code" not in history(ad(2, LastHoldReasonCode=34, LastJobStatus=2))[0]


def test_dagman_its_watcher_and_running_jobs_are_left_out(history):
    ours = ad(1, None, Cmd="/bin/condor_dagman"), ad(4, None, CrabwrapWatches=1)
    lines = history(*ours, ad(2, JobStatus=2), ad(3, None))
    assert [line["node"] for line in lines] == ["3.0"]


def test_nodes_of_different_dags_stay_apart(history):
    lines = history(ad(2), ad(4, DAGManJobId=3, DAGManNodesLog="/b/my.dag.nodes.log"))
    assert [line["dag"] for line in lines] == ["/a/my.dag", "/b/my.dag"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (as_long([ad(1)]).replace("JobStatus = 4", "JobStatus = = 4"), "line 4: the value is no"),
        (as_long([ad(1)]).replace("JobStatus = 4", "hello"), "line 4: expected Name = value"),
        (as_long([ad(1), ad(2)]).replace("\n\n", "\n"), "line 9: two jobs run together"),
        (as_json([ad(1), {"ClusterId": 2}]), "line 13: this ad has no number as ProcId"),
        (as_json([ad(1)]).replace('"JobStatus"', "JobStatus"), "line 6: not valid JSON"),
    ],
)
def test_a_mistake_is_named_by_its_line(text, message):
    assert message in crabwrap("history", "-", stdin=text, code=2).stderr


def test_escapes_in_json_are_text():
    held = ad(2, JobStatus=5, HoldReasonCode=3, HoldReason="\x1b[2J \U0001f600 \0 \udcff")
    (line,) = json_lines("history", "-", stdin=as_json([held]))
    assert line["hold_reason"] == "\x1b[2J \U0001f600 \ufffd ?"


def test_our_own_remove_reason_is_no_evidence(history):
    (outcome,) = history(
        ad(
            5,
            JobStatus=3,
            LastJobStatus=5,
            LastHoldReasonCode=34,
            LastHoldReason="over the memory limit",
            RemoveReason="crabwrap removed the job from hold; code=; memory=300; disk=2048",
        )
    )
    rules = [{"name": name, "reason": name} for name in ("disk", "memory")]
    assert "remove_reason" not in outcome
    assert replay([outcome], {"rule": rules})[0].rule == "memory"
