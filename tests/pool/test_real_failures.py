"""People's own submit recipes, and the failures that they meet."""

import json

import pytest

pytestmark = pytest.mark.pool

TRANSFER = "should_transfer_files = YES\n"
RUNNING = "JobStatus == 2 && time() - EnteredCurrentStatus > 2"
CERN = "Job removed by SYSTEM_PERIODIC_REMOVE due to wall time exceeded allowed max."


def outcomes(project, node):
    return [entry["outcome"] for entry in project.state(node)["history"] if "outcome" in entry]


def told(project, node, field):
    return [decision[field] for decision in project.decisions(node)]


def all_jobs(project, *names, more=""):
    project.dag("".join(f"JOB {name} {name}.sub\n" for name in names) + more)


def needs_25(project):
    if " 25." not in project.run("condor_version").stdout:
        pytest.skip("needs DAGMan 25: scripts/test --dagman 25")


def test_an_expression_that_watches_several_things_is_read_by_the_figures(project):
    watch = "periodic_remove = JobStatus == 2 && (MemoryUsage > RequestMemory || {})"
    is_late = "time() - EnteredCurrentStatus > {}"
    project.job("slow", "sleep 100", watch.format(is_late.format(3)))
    hungry = '[ "$MEMORY" -gt 100 ] || eat 90'
    project.job("large", hungry, "request_memory = 60\n" + watch.format(is_late.format(900)))
    all_jobs(project, "slow", "large")
    project.submit(code=1)
    assert told(project, "slow", "cause") == ["runtime"] * 2
    assert [outcome["memory_mb"] for outcome in outcomes(project, "slow")] == [128] * 2
    assert "the limit is in the job's own periodic_remove" in project.node("slow")["reason"]
    assert told(project, "large", "cause") == ["memory", None]
    assert outcomes(project, "large")[0]["memory_used_mb"] > 60


def test_so_is_the_schedds_own(project, own_pool):
    own_pool("""
        SYSTEM_PERIODIC_REMOVE = JobUniverse == 5 && JobStatus == 2 && \\
            (MemoryUsage > RequestMemory || time() - EnteredCurrentStatus > 900)
    """)
    project.job("a", '[ "$MEMORY" -gt 100 ] || eat 90', "request_memory = 60")
    all_jobs(project, "a")
    project.submit()
    assert told(project, "a", "cause") == ["memory", None]


@pytest.mark.main_job
def test_a_dag_finishes_where_the_pool_asks_for_json_logs(project):
    project.job("a")
    project.job("b")
    all_jobs(project, "a", "b", more="PARENT a CHILD b")
    project.env["_CONDOR_DEFAULT_USERLOG_FORMAT_OPTIONS"] = "JSON"
    project.start()
    assert project.finish() == 0


def test_a_sites_own_subcode_does_not_hide_a_disk_hold(project, own_pool):
    own_pool("""
        IS_OVER = (TARGET.RequestDisk < 15000 && JobState == "Running" && time() - JobStart > 1)
        use POLICY : WANT_HOLD_IF(IS_OVER, 103, the job uses more disk than it asked for)
    """)
    project.job("a", '[ "$(ad "$_CONDOR_JOB_AD" RequestDisk)" -ge 15000 ] || sleep 100')
    all_jobs(project, "a")
    project.submit()
    assert (outcomes(project, "a")[0]["hold_subcode"], told(project, "a", "cause")[0]) == (
        103,
        "disk",
    )


def test_on_exit_hold_keeps_the_code_and_the_signal(project):
    hold = "on_exit_hold = ExitBySignal || ExitCode != 0\n"
    claim = 'on_exit_hold_reason = "Out of memory, maybe"'
    project.job("code", "exit 42", hold)
    project.job("claims", "exit 42", hold + claim)
    project.job("signal", '[ "$N" = 2 ] || kill -SEGV $$', hold + claim)
    stop = f'periodic_hold = {RUNNING} && RequestMemory < 200\nperiodic_hold_reason = "Over memory"'
    project.job("stopped", '[ "$MEMORY" -ge 200 ] || sleep 100', hold + stop)
    retries = "RETRY code 3 UNLESS-EXIT 42\nRETRY claims 3 UNLESS-EXIT 42"
    all_jobs(project, "code", "claims", "signal", "stopped", more=retries)
    project.submit(code=1)
    for name in ("code", "claims"):
        assert (told(project, name, "code"), len(project.runs(name))) == ([42], 1)
    assert (outcomes(project, "signal")[0]["signal"], project.runs("signal")[1].memory) == (11, 128)
    assert told(project, "stopped", "cause") == ["memory", None]


def test_a_raise_passes_the_slot_and_keeps_what_the_job_had_reached(project):
    over = 'periodic_hold_reason = "Over its memory limit"\nperiodic_hold = JobStatus == 2 && '
    until_held = '[ "$MEMORY" -gt 128 ] || sleep 100'
    project.job("small", until_held, f"request_memory = 30\n{over}MemoryProvisioned <= 128")
    own = "request_memory = ifThenElse(isUndefined(LastHoldReasonCode), 100, 500)\n"
    own += f"periodic_release = HoldReasonCode == 3\narguments = $(try)\n{over}RequestMemory < 300"
    project.job("own", '[ "$MEMORY" -ge 300 ] || sleep 100; [ "$1" != 0 ]', own)
    all_jobs(project, "small", "own", more='VARS own try="$(RETRY)"')
    project.submit()
    assert told(project, "small", "memory_mb") == [256, 256]
    first, second = outcomes(project, "own")
    assert first["reruns"][0]["short_of"] == "memory" and "reruns" not in second


def test_a_flavour_is_raised_and_a_job_with_none_gets_one(project):
    site = f'periodic_remove = {RUNNING} && JobFlavour =!= "microcentury"\n'
    site += f'+PeriodicRemoveReason = "{CERN}"\n'
    body = '[ "$(ad "$_CONDOR_JOB_AD" JobFlavour)" = microcentury ] || sleep 100'
    project.job("named", body, f'{site}+JobFlavour = "espresso"')
    project.job("bare", body, site)
    all_jobs(project, "named", "bare")
    project.submit()
    assert [o["runtime_s"] for o in outcomes(project, "named")] == [1200, 3600]
    assert told(project, "bare", "cause") == ["runtime", None]
    assert project.runs("bare")[-1].ad["JobFlavour"] == "microcentury"


@pytest.mark.parametrize(
    "attribute, own, raised",
    [
        ("JobFlavour", '"espresso"', "testmatch"),
        ("JobDurationCategory", '"Medium"', "Long"),
        ("JOB_EXPECTED_MAX_LIFETIME", "600", "108000"),
    ],
)
def test_a_resubmits_runtime_is_asked_for_in_the_sites_own_way(project, attribute, own, raised):
    project.job("a", '[ "$N" = 2 ]', f"+{attribute} = {own}")
    all_jobs(project, "a", more="RETRY a 0")
    project.submit(code=1)
    project.crabwrap("resubmit", "my.dag", "--runtime", "30h", "--wait")
    assert [ran.ad[attribute] for ran in project.runs()] == [own.strip('"'), raised]
    assert "AllowedJobDuration" not in project.runs()[1].ad


def test_a_cap_that_no_request_moves_is_met_only_twice(project):
    cap = "periodic_remove = JobStatus == 2 && (MemoryUsage > 80 || time() - JobStartDate > 900)"
    project.job("a", "eat 90; sleep 100", f"request_memory = 100\n{cap}")
    all_jobs(project, "a")
    project.submit(code=1)
    assert told(project, "a", "cause") == ["memory"] * 2
    assert "no raise moves that: the limit is in the job's own" in project.node("a")["reason"]


def test_a_job_that_checkpoints_itself_gets_more_in_the_queue(project):
    body = """
        [ -e state ] || { echo begun >state; exit 77; }
        [ "$(ad "$_CONDOR_MACHINE_AD" Memory)" -ge 250 ] || eat 150
        [ "$(ad "$_CONDOR_MACHINE_AD" Disk)" -ge 20000 ] || [ "$NODE" != disk ] || sleep 100
    """
    keeps = f"{TRANSFER}checkpoint_exit_code = 77\ntransfer_checkpoint_files = state\n"
    project.job("memory", body + 'cp state "$RECORD/../kept"', keeps)
    full = f'periodic_hold = {RUNNING} && DiskProvisioned < 20000\nperiodic_hold_reason = "No disk"'
    project.job("disk", body, f"{keeps}request_memory = 250\n{full}")
    never = f'periodic_hold = {RUNNING}\nperiodic_hold_reason = "RSS is too high"'
    project.job("never", "sleep 100", keeps + never)
    project.job("capped", "eat 90; sleep 100", f"{keeps}periodic_hold = MemoryUsage > 80")
    project.job("bare", body, f"{keeps}request_memory =\nrequest_disk =")
    all_jobs(project, "memory", "disk", "never", "bare", "capped")
    project.start("--set", "limits.memory=500MB")
    project.until(lambda: project.are("succeeded", "memory", "disk", "bare"))
    assert [len(outcomes(project, name)) for name in ("memory", "disk")] == [1, 1]
    assert outcomes(project, "memory")[0]["reruns"][0]["short_of"] == "memory"
    assert outcomes(project, "disk")[0]["memory_mb"] <= 256

    def ad(attribute, node="never"):
        mine = f'Iwd == "{project.path}" && DAGNodeName == "{node}"'
        return project.run("condor_q", "-constraint", mine, "-af", attribute).stdout.strip()

    project.until(lambda: ad("JobStatus == 5 && MemoryProvisioned >= 500") == "true")
    assert (ad("PeriodicRelease"), project.node("never")["state"]) == ("false", "held")
    project.until(lambda: ad("JobStatus", "capped") == "5")
    assert (ad("PeriodicRelease", "capped"), ad("RequestMemory", "capped")) == ("false", "128")


def test_a_failure_that_left_no_log_gets_one_on_its_retry(project):
    body = '[ "$MEMORY" -gt 128 ] || { echo MemoryError >&2; exit 1; }; touch out.dat'
    ezdag = f"{TRANSFER}when_to_transfer_output = ON_SUCCESS\nsuccess_exit_code = 0\n"
    ezdag += "transfer_output_files = out.dat\noutput = logs/$(JOB).out\nerror = logs/$(JOB).err"
    project.write("logs/there", "")
    project.job("ezdag", body, ezdag)
    project.job("joined", body, f"{ezdag}\nerror = logs/$(JOB).out")
    project.job("silent", body, "output =\nerror =")
    all_jobs(project, "ezdag", "joined", "silent")
    project.submit()
    for name in ("ezdag", "joined", "silent"):
        assert told(project, name, "rule") == ["other", "allocation", None]
    said = " ".join(project.crabwrap("explain", "my.dag", "ezdag").stdout.split())
    assert "ON_SUCCESS, HTCondor returns no log of a failure." in said


def test_a_java_heap_is_raised_only_if_it_follows_the_request(project):
    body = '[ "$1" = -Xmx256m ] || { echo "java.lang.OutOfMemoryError: Java heap space"; exit 1; }'
    project.job("follows", body, "arguments = -Xmx$(request_memory)m")
    project.job("fixed", body, "arguments = -Xmx100m")
    all_jobs(project, "follows", "fixed")
    project.submit(code=1)
    assert project.are("succeeded", "follows")
    assert [ran.memory for ran in project.runs("fixed")] == [128, 128]


@pytest.mark.parametrize("runner", ["false", "true"])
def test_a_node_parked_for_a_file_or_a_folder_goes_on_once_that_is_there(project, runner):
    project.job("reads", "cat in0.dat", f"{TRANSFER}transfer_input_files = in$(Process).dat")
    remap = 'transfer_output_files = a.dat\ntransfer_output_remaps = "a.dat = results/a.dat"'
    project.job("writes", "touch a.dat", TRANSFER + remap)
    all_jobs(project, "reads", "writes")
    project.start("--set", f"runner.enabled={runner}")
    project.until(lambda: project.are("parked", "reads"))
    assert f"The input file {project.path}/in0.dat is missing" in project.node("reads")["reason"]
    project.until(lambda: project.are("parked", "writes") or project.are("succeeded", "writes"))
    project.write("in0.dat", "here")
    project.write("results/there", "")
    assert project.finish() == 0
    assert "in0.dat was there" in " ".join(
        project.crabwrap("explain", "my.dag", "reads").stdout.split()
    )
    assert set(project.hosts().values()) == {"healthy"}


@pytest.mark.parametrize("executable", ["inner.sh", "/usr/bin/condor_dagman"])
def test_a_job_that_is_dagman_itself_gets_a_warning(project, executable):
    project.script("inner.sh", "exec condor_dagman -Dag inner.dag")
    project.write("a.sub", f"universe = scheduler\nexecutable = {executable}\nqueue\n")
    all_jobs(project, "a")
    said = " ".join(project.crabwrap("wrap", "my.dag").stderr.split())
    assert "a: its job is DAGMan, and that inner DAG gets no policy" in said


@pytest.mark.main_job
def test_a_node_that_dagman_lets_succeed_does(project):
    needs_25(project)
    project.job("a", '[ "$1" != 1 ] || exit 3; sleep 2', "arguments = $(Process)", "queue 3")
    project.write("config", "DAGMAN_NODE_JOB_FAILURE_TOLERANCE = 1\n")
    all_jobs(project, "a", more="CONFIG config")
    project.submit()
    assert (told(project, "a", "action"), len(project.runs())) == (["succeed"], 3)


@pytest.mark.main_job
def test_a_list_of_sizes_is_raised_and_a_rescue_file_is_named_only_once(project):
    needs_25(project)
    body = '[ "$MEMORY" -gt 128 ] || { echo MemoryError >&2; exit 1; }; [ -e "$RECORD/../mended" ]'
    project.job("a", body, "request_memory = 128MB, 200MB")
    project.job("b")
    all_jobs(project, "a", "b")
    project.write("start", "DONE b\n")
    project.submit("--", "-RescueFile", "start", code=1)
    assert (project.runs("a")[1].memory, project.runs("b")) == (256, [])
    wrapping = json.loads((project.path / "my.dag.crabwrap/dag.json").read_text())
    assert wrapping.get("flags", []) == []
    project.write("mended", "")
    project.crabwrap("resubmit", "my.dag", "--wait")
