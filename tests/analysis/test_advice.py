"""What `tune`, `report` and `status` say of requests, from any history."""

import json
import re

import pytest
from analysis.made import HOSTILE, Log, as_text, crabwrap, json_lines, write_state
from analysis.test_job_ads import ad, as_json

from crabwrap.testing import exited, killed, out_of_memory, succeeded

HOUR = 3600


def ran(count, used, name="fit", asked=8192, **more):
    """One after another, for an hour each."""
    facts = {"memory_mb": asked, "memory_used_mb": used, "wall_s": HOUR, **more}
    return [succeeded(node=f"{name}_{n}", time=1e9 + n * HOUR, **facts) for n in range(count)]


def tuned(past):
    text = past if isinstance(past, str) else as_text(past)
    return crabwrap("tune", "-", stdin=text).stdout


def table(past):
    """The rest of each row, by its kind and resource."""
    lines = tuned(past).partition("# kind ")[2].partition("\n#\n")[0].partition("\n\n")[0]
    rows = [re.split(r"  +", line[2:].strip()) for line in lines.splitlines()[1:]]
    return {(name, resource): rest for name, _, resource, *rest in rows}


def notes(past):
    return " ".join(tuned(past).replace("#", " ").split())


def test_too_much_is_lowered_to_cover_the_largest_use():
    past = ran(99, 900) + [ran(100, 1500)[-1]]
    assert table(past)["fit_*", "memory"] == [
        "8 GB", "900 MB", "1.5 GB", "request_memory = 1664MB", "638 GB-hours"
    ]  # fmt: skip
    assert "would have saved 638 GB-hours of memory" in notes(past)
    assert "No edit is proposed" not in notes(past)


def test_a_request_that_fits_stays():
    assert table(ran(20, 7000))["fit_*", "memory"][3:] == ["no change", "-"]
    assert "No edit is proposed" in notes(ran(20, 7000))


def test_a_lone_job_gets_a_wide_margin():
    assert table(ran(1, 2048))["fit_0", "memory"][3] == "request_memory = 3GB"


def test_short_jobs_are_not_lowered():
    past = ran(50, 3, wall_s=4)
    assert table(past)["fit_*", "memory"][3] == "no change"
    assert "too short" in notes(past)


def shortages(count, mended, asked=2048):
    held = out_of_memory(asked, asked, wall_s=HOUR)
    again = succeeded(memory_mb=2 * asked, memory_used_mb=mended, wall_s=HOUR)
    return [
        one.replace(node=f"fit_{n + 5000}")
        for n in range(count)
        for one in ([held, again] if mended else [held])
    ]


def test_a_kind_that_ran_out_gets_what_then_worked():
    past = ran(21, 1900, asked=2048) + shortages(19, 3000)
    assert table(past) == {
        ("fit_*", "memory"): [
            "2 GB",
            "1.9 GB",
            "2.9 GB",
            "request_memory = 3584MB",
            "16.0 GB-hours",
        ]
    }
    assert "19 nodes ran out of memory, in 19 runs, which wasted 19 core-hours" in notes(past)
    assert "No edit is proposed" not in notes(past)


def test_where_none_finished_the_raise_is_called_a_guess():
    assert table(shortages(19, None))["fit_*", "memory"][3] == "request_memory = 4GB"
    assert "is a guess" in notes(shortages(19, None))


def test_a_peak_that_the_samples_miss_is_taken_from_the_request_that_worked():
    assert table(shortages(9, 500))["fit_*", "memory"][3] == "request_memory = 5GB"


def test_a_rare_outlier_does_not_raise_all():
    past = ran(500, 1000, asked=2048) + shortages(2, 4000)
    assert table(past)["fit_*", "memory"][3] == "request_memory = 1152MB"
    assert "2 nodes ran out" in notes(past)
    assert "ask for 4.5 GB only for fit_5000, fit_5001. The request to write is for" in notes(past)


def test_a_leak_sets_no_request():
    leak = [out_of_memory(mb, mb, node="fit_77", wall_s=HOUR) for mb in (2048, 4096, 65536)]
    past = ran(5, 1500, asked=2048) + leak
    assert table(leak)["fit_77", "memory"][3] == "request_memory = 128GB"  # with nothing else known
    assert table(past)["fit_*", "memory"][3] == "no change"
    assert "1 never finished, with up to 64 GB" in notes(past)


def test_a_kill_at_the_limit_is_a_shortage():
    past = [killed(9, node=f"a{n}", memory_mb=1024, memory_used_mb=1020) for n in range(6)]
    assert table(past)["a*", "memory"][3] == "request_memory = 2GB"


def test_use_over_the_request_that_no_pool_stopped():
    assert table(ran(10, 3000, asked=1024))["fit_*", "memory"][3:] == [
        "request_memory = 3584MB", "costs 25.0 GB-hours"
    ]  # fmt: skip


def test_cores_disk_and_runtime():
    more = {"cpus": 8, "cpus_used": 1.04, "runtime_s": 86400, "disk_mb": 51200, "disk_used_mb": 900}
    found = table(ran(10, 7000, **more))
    assert found["fit_*", "cores"] == ["8", "1.04", "1.04", "request_cpus = 1", "70.0 core-hours"]
    assert found["fit_*", "runtime"] == ["1d", "1h", "1h", "no change", "-"]  # it may slow down
    assert table(ran(10, 7000, runtime_s=86400))["fit_*", "runtime"][3] == "1h20m (4800 seconds)"
    assert found["fit_*", "disk"][3:] == ["request_disk = 1280MB", "488 GB-hours"]
    assert table(ran(9, 7000, cpus=1, cpus_used=3.9))["fit_*", "cores"][3] == "request_cpus = 4"


def test_an_event_log_has_its_kinds_in_the_names_of_its_nodes():
    log = Log()
    for n in range(1, 13):
        log.run(n, f"{('align', 'sort')[n % 2]}_{'abcdefghijklm'[n] * 3}", 0)
    log.text = log.text.replace("Usr 0 00:00:00, Sys 0 00:00:00", "Usr 0 00:00:12, Sys 0 00:00:03")
    assert sorted(table(log.text)) == [
        (name, resource) for name in ("align_*", "sort_*") for resource in ("cores", "memory")
    ]
    assert json_lines("history", "-", stdin=log.text)[0]["cpus_used"] == 1.5


def job(cluster, command, arguments="", node=None, **more):
    figures = {"RequestMemory": 4096, "MemoryUsage": 500, "RemoteWallClockTime": HOUR}
    return ad(cluster, node, Cmd=command, Arguments=arguments, **{**figures, **more})


def test_ads_have_their_kinds_in_their_commands():
    ads = [job(n, "/bin/python3", f"{('fit', 'plot')[n % 2]}.py {n}") for n in range(1, 7)]
    ads += [job(n, f"/run{n}/go.sh", f"{('align', 'sort')[n % 2]} {n}.fq") for n in range(10, 20)]
    ads += [job(n, f"/a/job_{n}.sh") for n in range(20, 40)]
    ads += [job(50, "/bin/x"), job(51, "/bin/x", Owner="other"), job(52, "/bin/x", RequestCpus=2)]
    kinds = {(o["work"], o["work_name"]) for o in json_lines("history", "-", stdin=as_json(ads))}
    assert sorted(name for _, name in kinds) == [
        "go.sh align", "go.sh sort", "job_*.sh", "python3 fit.py", "python3 plot.py", "x", "x",
        "x (other)",
    ]  # fmt: skip
    assert tuned(as_json(ads)) == tuned(crabwrap("history", "-", stdin=as_json(ads)).stdout)


def test_a_retry_that_asked_for_more_stays_in_its_kind():
    held = {"JobStatus": 3, "LastJobStatus": 5, "LastHoldReasonCode": 34, "MemoryUsage": 4100}
    ads = [
        job(1, "/a/fit", node="A", LastHoldReason="over memory limit", **held),
        job(2, "/a/fit", node="A", RequestMemory=8192, MemoryUsage=5000, RemoteUserCpu=1800),
    ]
    assert table(as_json(ads))["fit", "memory"][:4] == [
        "4 GB", "4.9 GB", "4.9 GB", "request_memory = 7680MB"
    ]  # fmt: skip
    assert json_lines("history", "-", stdin=as_json(ads))[1]["cpus_used"] == 0.5


def test_a_name_stays_text(tmp_path):
    past = ran(5, 900, work="a", work_name=f"{HOSTILE}\nversion = 2")
    (tmp_path / "p.toml").write_text(tuned(past))
    crabwrap("check", str(tmp_path / "p.toml"))
    html = crabwrap("report", "-", "-o", "-", stdin=as_text(past)).stdout
    assert "\x1b" not in tuned(past) + html and "<script>window" not in html


def test_the_report_has_the_same_advice():
    html = crabwrap("report", "-", "-o", "-", stdin=as_text(ran(100, 900))).stdout
    cells = re.findall(
        "<td .*?>(.*?)</td>", html.partition('id="requests"')[2].partition("</table>")[0]
    )
    assert cells == ["fit_*", "100", "memory", *table(ran(100, 900))["fit_*", "memory"]]
    assert re.search(r"thrifty would have saved about 69\d GB-hours of memory, 8[67]% of", html)


def saving(tmp_path, past, policy="default"):
    dag = str(write_state(tmp_path / "my.dag", past, policy))
    hours = json.loads(crabwrap("status", dag, "--json").stdout)["thrifty_gb_hours"]
    assert ("thrifty would have saved" in crabwrap("status", dag).stdout) is bool(hours)
    return hours


def test_status_says_what_thrifty_would_have_saved(tmp_path):
    assert saving(tmp_path, ran(100, 900)) == pytest.approx(99 * 7, rel=0.02)


@pytest.mark.parametrize(
    "past, policy",
    [
        (ran(50, 900), "thrifty"),
        (ran(50, 7000), "default"),
        (ran(50, 900, pinned=True), "default"),
        (ran(50, 900, own_retries=0), "default"),
        (ran(900, 3, wall_s=4), "default"),
        (ran(5, 900, wall_s=60), "default"),
        ([one.replace(time=1e9) for one in ran(50, 900)], "default"),  # they all ran at once
        ([exited(1, node=f"n{n}", memory_mb=8192, wall_s=HOUR) for n in range(9)], "default"),
    ],
)
def test_and_says_nothing_where_that_is_little(tmp_path, past, policy):
    assert saving(tmp_path, past, policy) is None


def test_another_programs_field_may_look_like_a_later_one_of_ours():
    assert json_lines("history", "-", stdin='{"node": "A", "exit_code": 0, "cpu_used": 3}\n')


HELD = {"JobStatus": 3, "LastJobStatus": 5, "LastHoldReasonCode": 34, "LastHoldReasonSubCode": 102}


@pytest.mark.parametrize("in_a_dag", [True, False])
def test_a_later_run_with_more_shows_what_they_needed(in_a_dag):
    ads = []
    for n in range(1, 9):
        node, more = f"n{n}" * in_a_dag, {"RequestMemory": 16384, "MemoryUsage": 11000}
        ads.append(job(n, "/a/fit", str(n), node, MemoryUsage=4096, **HELD))
        ads.append(
            job(n + 50, "/a/fit", str(n), node, **more, **{"DAGManJobId": 49} if node else {})
        )
    assert table(as_json(ads))["fit", "memory"][::3] == ["4 GB", "request_memory = 13GB"]
    assert "guess" not in notes(as_json(ads))


def test_one_that_finished_does_not_speak_for_many_that_did_not():
    past = shortages(19, None) + shortages(1, 2100)
    assert table(past)["fit_*", "memory"][3] == "request_memory = 4GB" and "guess" in notes(past)


def test_jobs_that_were_killed_may_have_had_a_peak():
    past = ran(10, 1500) + [one.replace(exit_code=137) for one in ran(20, 1500)]
    assert table(past)["fit_*", "memory"][3] == "no change" and "20 jobs died" in notes(past)


def test_runs_that_ended_in_a_checkpoint_count_as_runtime():
    past = ran(9, 7000, runtime_s=12 * HOUR, reruns=[{"wall_s": 9 * HOUR, "checkpointed": True}])
    assert table(past)["fit_*", "runtime"][2:4] == ["10h", "no change"]


def test_jobs_that_were_released_with_more_belong_to_their_kind():
    released = {**HELD, "JobStatus": 4, "NumJobStarts": 2, "LastRemoteWallClockTime": 3000}
    ads = [job(n, "/a/fit") for n in range(1, 9)]
    ads += [job(n, "/a/fit", RequestMemory=8192, MemoryUsage=6000, **released) for n in (10, 11)]
    assert table(as_json(ads))["fit", "memory"][::3] == ["4 GB", "request_memory = 7GB"]
    assert "2 nodes ran out of memory" in notes(as_json(ads))


def test_where_each_job_has_its_own_request_the_advice_is_a_factor():
    ads = [job(n, "/a/fit", RequestMemory=1000 * n, MemoryUsage=250 * n) for n in range(1, 41)]
    assert table(as_json(ads))["fit", "memory"][::3] == ["varies", "0.3 x each request"]


def test_what_an_ad_shows_of_the_submit_file():
    made_up = {"RequestDisk": "/Expr(DiskUsage)/", "DiskUsage": 9000, "DiskProvisioned": 4 * 10**7}
    ads = [job(n, "/bin/java", "-Xmx3g -jar a.jar", **made_up) for n in range(1, 9)]
    assert list(table(as_json(ads))) == [("java a.jar", "memory")]
    assert "Change its -Xmx3g too" in notes(as_json(ads))
    ads = [job(n, "/a/fit", CompletionDate=n * HOUR) for n in range(1, 9)]
    for more, is_told in (({}, True), ({"PeriodicRelease": "/Expr(NumJobStarts < 3)/"}, False)):
        html = crabwrap(
            "report", "-", "-o", "-", stdin=as_json([{**a, **more} for a in ads])
        ).stdout
        assert ("thrifty would" in html) is is_told


def test_one_cluster_is_one_kind_and_each_image_another():
    ads = [job(1, "/a/go.sh", f"{('ant', 'bee')[n % 2]} {n}", ProcId=n) for n in range(20)]
    ads += [job(2 + n, "/b/in.sh", ContainerImage=image) for n, image in enumerate(("a", "b"))]
    assert sorted(name for name, _ in table(as_json(ads))) == ["go.sh", "in.sh (a)", "in.sh (b)"]


# The advice has to be safe to paste.

ALL = {"cpus": 8, "runtime_s": 24 * HOUR, "disk_mb": 51200}
SMALL = {**ALL, "cpus_used": 0.9, "disk_used_mb": 900, "wall_s": 600}


def written(past):
    return {resource: row[3] for (_, resource), row in table(past).items()}


@pytest.mark.parametrize("cause", ["memory", "disk", "runtime"])
def test_a_job_that_ran_out_of_one_thing_shows_its_use_of_the_others(cause):
    large = {**ALL, "cpus_used": 7.8, "disk_used_mb": 48000, "wall_s": 10 * HOUR, "cause": cause}
    past = ran(20, 900, **SMALL) + ran(10, 8000, "fit_9", work="w", **large)
    edits = written([one.replace(work="w") for one in past])
    assert [resource for resource, line in edits.items() if line != "no change"] == [cause]


@pytest.mark.parametrize("used, write", [(50, "no change"), (300, "request_memory = 384MB")])
def test_a_kill_on_a_lowered_request_shows_whether_the_samples_miss_peaks(used, write):
    ours = {"own_memory_mb": 8192, "lowerable": ["memory"], "wall_s": HOUR}
    past = [killed(9, node="fit_0", memory_mb=128, memory_used_mb=50, **ours), *ran(20, used)]
    assert written(past) == {"memory": write}


def test_nor_is_a_request_cut_where_a_few_ran_out_unseen():
    held = [out_of_memory(900, 8192, node=f"fit_{n}", wall_s=HOUR) for n in (200, 201)]
    assert written(ran(100, 900) + held) == {"memory": "no change"}
    assert "No cut is advised" in notes(ran(100, 900) + held)


def test_or_ran_out_of_a_request_that_the_record_has_lost():
    released = {**HELD, "JobStatus": 4, "NumJobStarts": 2, "LastRemoteWallClockTime": 3000}
    assert written(as_json([job(n, "/a/fit", **released) for n in range(1, 9)])) == {
        "memory": "no change"
    }


def test_jobs_that_asked_for_more_count_too():
    long = ran(10, 7000, "fit_9", runtime_s=28 * HOUR, wall_s=22 * HOUR)
    past = [one.replace(work="w") for one in ran(30, 7000, runtime_s=6 * HOUR) + long]
    assert written(past)["runtime"] == "no change"
    assert "10 jobs asked for more runtime" in notes(past)


def test_a_common_request_among_many_has_its_own_row():
    ads = [job(n, "/a/fit") for n in range(1, 31)]
    ads += [job(n, "/a/fit", RequestMemory=1000 * n, MemoryUsage=900 * n) for n in range(31, 40)]
    assert re.findall(r"(\d+)  memory +(4 GB|varies)", tuned(as_json(ads))) == [
        ("30", "4 GB"), ("9", "varies")
    ]  # fmt: skip


def test_a_job_that_was_evicted_may_have_gone_on_from_its_own_files():
    past = ran(9, 7000, runtime_s=12 * HOUR, reruns=[{"wall_s": 10 * HOUR}])
    assert table(past)["fit_*", "runtime"][2:4] == ["10h", "no change"]


def test_a_node_of_several_jobs_needs_the_time_of_its_longest_and_is_never_lowered():
    ads = [
        job(n, "/a/fit", node=f"n{n}", ProcId=proc, MaxRuntime=12 * HOUR, QDate=n * 10**5,
            RemoteWallClockTime=wall_s, CompletionDate=n * 10**5 + 50000 + proc)
        for n in range(1, 9)
        for proc, wall_s in enumerate((10 * HOUR, 600))
    ]  # fmt: skip
    assert table(as_json(ads))["fit", "runtime"][2:4] == ["10h", "no change"]
    assert "thrifty would" not in crabwrap("report", "-", "-o", "-", stdin=as_json(ads)).stdout


def test_cores_are_not_cut_for_jobs_that_are_short_of_time():
    more = {"cpus": 8, "cpus_used": 1.9, "runtime_s": 1.1 * HOUR}
    assert written(ran(20, 7000, **more))["cores"] == "no change"
    assert "might not end within their time limit" in notes(ran(20, 7000, **more))
    assert written(ran(20, 7000, **{**more, "cpus_used": 0.98}))["cores"] == "request_cpus = 1"


def test_a_whole_cluster_that_came_back_with_more_has_one_row():
    ads = [job(1, "/a/fit", str(n), ProcId=n, **HELD if n > 14 else {}) for n in range(20)]
    ads += [
        job(2, "/a/fit", str(n), ProcId=n, RequestMemory=8192, MemoryUsage=7000 if n > 14 else 500)
        for n in range(20)
    ]
    assert re.findall("request_memory = .GB|request_memory", tuned(as_json(ads))) == [
        "request_memory = 8GB"
    ]


@pytest.mark.parametrize("failure", [HELD, {"ExitBySignal": True, "ExitSignal": 11}])
def test_but_one_job_does_not_draw_a_cluster_after_it(failure):
    ads = [job(1, "/a/fit", "0", MemoryUsage=4100, **failure)]
    ads += [job(2, "/a/fit", str(n), ProcId=n, RequestMemory=16384) for n in range(50)]
    assert re.search(r"49  memory +16 GB .* request_memory = 640MB", tuned(as_json(ads)))


def test_nothing_is_cut_for_a_program_that_has_never_finished():
    past = [one.replace(exit_code=137 if one.node == "fit_0" else 1) for one in ran(100, 200)]
    assert written(past) == {"memory": "no change"}


def test_the_sum_of_many_evicted_runs_is_no_run():
    past = ran(9, 7000, runtime_s=2 * HOUR, reruns=[{"wall_s": 12 * HOUR}])
    assert table(past)["fit_*", "runtime"][2] == "2h"


# It names each program that fails for what may be its size.


def test_kills_are_told_of_however_few_or_many():
    kills = [killed(9, node=f"fit_{n}0", memory_mb=8192, wall_s=HOUR) for n in range(30, 34)]
    assert "4 jobs died by SIGKILL" in notes(ran(100, 900) + kills)
    assert "fit_*: 4 jobs died by SIGKILL" in notes(kills) and "None finished" in notes(kills)


def test_a_sites_step_is_a_runtime():
    stop = {
        "JobStatus": 3,
        "RemoveReason": "Job removed by SYSTEM_PERIODIC_REMOVE due to wall time",
    }
    more = {"JobFlavour": "espresso", "RemoteWallClockTime": 1200, **stop}
    ads = [job(n, "/a/fit", **more) for n in range(1, 9)]
    assert table(as_json(ads))["fit", "runtime"][::3] == ["20m", "40m (2400 seconds)"]


@pytest.mark.parametrize(
    "asked, used, write", [(1024, 30720, "request_disk = 40GB"), (2, 900, None)]
)
def test_disk_over_the_request_unless_it_is_little(asked, used, write):
    assert written(ran(19, 7000, disk_mb=asked, disk_used_mb=used)).get("disk") == write


def test_use_within_the_slot_that_the_pool_rounded_up_is_not_over():
    assert written(ran(10, 2040, asked=2000)) == {"memory": "no change"}


def test_one_owners_namesakes_are_told_apart_beside_another_owners():
    ads = [job(1, "/a/run"), job(2, "/b/run"), job(3, "/b/run", Owner="other")]
    assert len(table(as_json(ads))) == 3


def test_a_wrapped_jobs_ad_has_the_request_that_we_lowered():
    ours = {"RequestMemory": 640, "CrabwrapOwnRequestMemory": 4096}
    ours["SubmitEventUserNotes"] = "crabwrap:~~token~~w~~640MB~~~~~~~~"
    ads = [job(n, "/a/fit", **ours) for n in range(1, 9)]
    (outcome, *_) = json_lines("history", "-", stdin=as_json(ads))
    assert (outcome["memory_mb"], outcome["lowerable"]) == (640, ["memory"])
    assert [row[0] for row in table(as_json(ads)).values()] == ["4 GB"]


def test_the_saving_has_the_cost_of_the_runs_that_would_fail(tmp_path):
    def with_the_last(folder, **change):
        past = ran(100, 900)
        past[-1] = past[-1].replace(wall_s=1, time=1e9 + 100 * HOUR)
        past.append(ran(101, 900)[-1].replace(time=1e9 + 300 * HOUR, wall_s=100 * HOUR, **change))
        (tmp_path / folder).mkdir()
        return saving(tmp_path / folder, past)

    kept = with_the_last("kept", pinned=True)
    assert kept - with_the_last("large", memory_used_mb=8000) == pytest.approx(50, rel=0.05)
    assert kept - with_the_last("broken", exit_code=1) == pytest.approx(100, rel=0.05)


def test_the_saving_allows_for_the_jobs_that_were_running(tmp_path):
    def beside(folder, long_s):
        short = [
            succeeded(node=f"fit_0{n}", time=1e9 + n * 600, wall_s=n * 600, memory_used_mb=300 * n)
            for n in (1, 2)
        ]
        long = ran(30, 900, "fit_1", wall_s=long_s, pinned=True)
        past = [*short, *(one.replace(time=1e9 + 3 * HOUR) for one in long)]
        past += [one.replace(time=1e9 + 1300 + 9 * HOUR) for one in ran(30, 900, wall_s=9 * HOUR)]
        (tmp_path / folder).mkdir()
        return saving(tmp_path / folder, [one.replace(work="w", memory_mb=16384) for one in past])

    assert beside("outlasting", 3 * HOUR) < beside("later", HOUR) - 10
