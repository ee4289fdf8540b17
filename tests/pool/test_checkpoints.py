"""A retry starts where the attempt before it stopped, and never from a bad checkpoint."""

import json
import zlib

import pytest

pytestmark = pytest.mark.pool

POLICY = 'extends = "default"\nrunner.enabled = true\ncheckpoints.enabled = true\n'
TRANSFER = "should_transfer_files = YES\n"
TOOLS = """
write() { mkdir -p "$CRABWRAP_CHECKPOINTS/$1"; echo "$1" >"$CRABWRAP_CHECKPOINTS/$1/step"; }
commit() { "$CRABWRAP_COMMIT" "$CRABWRAP_CHECKPOINTS/$@"; }
save() { write "$1" && commit "$1"; }
STEP=0; [ -z "$CRABWRAP_RESTART" ] || STEP=$(<"$CRABWRAP_RESTART/step")
echo "$STEP" >>"$RECORD/../$NODE.$(ad "$_CONDOR_JOB_AD" ProcId).starts"
"""


def numbers(project, name):
    return [int(word) for word in (project.path / name).read_text().split()]


def starts(project, node, proc=0):
    """The step from which each run began."""
    return numbers(project, f"{node}.{proc}.starts")


def test_a_job_that_outgrows_its_memory_returns_its_log_and_resumes(project):
    # Step 4 creeps up to 180 MB, in a pool that holds a job at 128.
    # Slowly, since on a busy host the runner may look only once a second.
    body = """
        creep() { for _ in $(seq 90); do head -c 2M /dev/zero; sleep 0.2; done; }
        for step in $(seq $((STEP + 1)) 6); do
            echo "working on step $step"
            [ $step != 4 ] || creep | tail | wc
            save $step && echo $step >>"$RECORD/../committed"
        done
    """
    project.job("a", TOOLS + body, TRANSFER)
    project.dag("JOB A a.sub")
    project.submit(*project.policy(POLICY + "runner.margin = 0.15"))

    first, second = project.runs("A")
    assert (first.memory, second.memory) == (128, 256)
    assert starts(project, "A") == [0, 3]
    assert numbers(project, "committed") == [1, 2, 3, 4, 5, 6]
    outcome = project.state("A")["history"][0]["outcome"]
    assert (outcome["cause"], outcome.get("hold_code")) == ("memory", None)
    assert outcome["memory_used_mb"] >= 128 * 0.85
    assert "working on step 4" in project.crabwrap("explain", "my.dag", "A").stdout
    assert not (project.path / "my.dag.crabwrap/work/A/checkpoints").exists()


@pytest.mark.thorough
def test_a_job_three_times_its_allowed_duration_finishes_across_hosts(project):
    body = """
        echo "requirements = TARGET.Machine != \\"$HOST\\"" >"$RECORD/../elsewhere.inc"
        for step in $(seq $((STEP + 1)) 36); do
            sleep 1
            save $step && echo $step >>"$RECORD/../committed"
        done
    """
    project.write("elsewhere.inc", "")
    project.job("a", TOOLS + body, TRANSFER + "allowed_job_duration = 12\ninclude : elsewhere.inc")
    project.dag("JOB A a.sub")
    project.submit(*project.policy(POLICY + "max_retries = 0\nrunner.margin = 0.33"))

    runs, committed = project.runs("A"), numbers(project, "committed")
    assert len(runs) >= 4 and {ran.ad["AllowedJobDuration"] for ran in runs} == {"12"}
    assert all(ran.host != before.host for before, ran in zip(runs, runs[1:]))
    assert committed == sorted(set(committed)) and starts(project, "A")[-1] > 18
    assert project.node("A")["retries"] == 0


@pytest.mark.parametrize("place", ["carried", pytest.param("shared", marks=pytest.mark.thorough)])
def test_a_bad_checkpoint_leads_to_the_one_before(project, place):
    faults = {
        "killed": """write 2; truncate -s 200G "$CRABWRAP_CHECKPOINTS/2/big"
            "$CRABWRAP_COMMIT" 2 &
            until [ -d "$CRABWRAP_CHECKPOINTS/2/.crabwrap-votes/sealing" ]; do sleep 0.1; done
            kill -9 $!; rm "$CRABWRAP_CHECKPOINTS/2/big"; kill -9 0""",
        "invalid": "write 2; commit 2 --rank 0 --ranks 2; commit 2 --rank 1 --ranks 2 --invalid",
        "flipped": 'save 2; echo 3 >"$CRABWRAP_CHECKPOINTS/2/step"',
        "rotten": "save 2",
    }
    for name, fault in faults.items():
        project.job(name, f'{TOOLS}[ "$N" = 1 ] || exit 0\nsave 1\n{fault}\nexit 1', TRANSFER)
    # This byte flips after POST has verified the checkpoint.
    project.script("rot", 'find . -path "*/rotten*/2/step" -exec sed -i s/2/3/ {} +')
    project.dag("".join(f"JOB {name} {name}.sub\n" for name in faults) + "SCRIPT PRE rotten rot")
    shared = 'checkpoints.directory = "saved"' if place == "shared" else ""
    project.submit(*project.policy(POLICY + shared))

    for name, why in {
        "killed": "checkpoint 2 does not count: its commit did not finish",
        "invalid": "checkpoint 2 does not count: rank 1 reported its part invalid",
        "flipped": "skipped damaged checkpoint 2: step has changed",
        "rotten": "skipped damaged checkpoint 2: step has changed",
    }.items():
        assert starts(project, name) == [0, 1]
        assert why in " ".join(project.crabwrap("explain", "my.dag", name).stdout.split())
    assert list(project.path.glob("saved/*")) == []


def test_a_job_that_succeeds_does_not_clear_its_nodes_progress(project):
    body = """
        if [ "$1" = 1 ] && [ "$STEP" = 0 ]; then await $NODE.0.done; sleep 3; save 5; exit 1; fi
        touch "$RECORD/../$NODE.$1.done"
    """
    project.job("a", TOOLS + body, "arguments = $(Process)", queue="queue 2")
    project.job("b", TOOLS + body, TRANSFER + "arguments = $(Process)", queue="queue 2")
    project.dag("JOB in-place a.sub\nJOB carried b.sub")
    project.submit(*project.policy(POLICY))
    for node in ("in-place", "carried"):
        assert (starts(project, node, 0), starts(project, node, 1)) == ([0], [0, 5])


def test_an_evicted_job_resumes_if_its_files_return_on_eviction(project):
    body = '[ "$N" = 1 ] || exit 0\nsave 4; touch "$RECORD/../saved"; sleep 200'
    project.job("a", TOOLS + body, TRANSFER + "when_to_transfer_output = ON_EXIT_OR_EVICT")
    project.dag("JOB A a.sub")
    project.start(*project.policy(POLICY))
    project.until((project.path / "saved").exists)
    project.run("condor_vacate_job", project.runs("A")[0].ad["ClusterId"])
    assert project.finish() == 0
    assert starts(project, "A") == [0, 4]


def test_htcondors_own_checkpoints_keep_working(project):
    body = """
        echo $N >>progress
        [ $N != 2 ] || { touch "$RECORD/../saved"; sleep 200; }
        [ $N = 4 ] || exit 85
    """
    project.job("a", body, TRANSFER + "checkpoint_exit_code = 85\ntransfer_output_files = progress")
    project.dag("JOB A a.sub")
    project.start(*project.policy(POLICY))
    project.until((project.path / "saved").exists)
    project.run("condor_vacate_job", project.runs("A")[0].ad["ClusterId"])
    assert project.finish() == 0
    assert numbers(project, "progress") == [1, 3, 4]
    assert "CrabwrapPayload" in project.runs("A")[0].ad
    assert len(project.decisions("A")) == 1


def test_what_a_worker_names_outside_the_node_is_left_alone(project):
    """Each manifest has the right size and checksum, so it would count if it were followed."""
    outside = project.write("outside/1/step", "9\n").parent
    entry = f"[2, {zlib.crc32(outside.joinpath('step').read_bytes())}]"
    project.write("outside/1/.crabwrap-manifest.json", f'{{"files": {{"step": {entry}}}}}')
    before = {path: path.read_bytes() for path in outside.iterdir()}
    far = "../" * 30 + str(outside)[1:]
    files = {
        "checkpoints/1/.crabwrap-manifest.json": f'{{"files": {{"{far}/step": {entry}}}}}',
        "checkpoints/2/.crabwrap-manifest.json": f'{{"files": {{"{outside}/step": {entry}}}}}',
        "report.json": json.dumps({"runner": {"checkpoints": {"unusable": [far, str(outside)]}}}),
    }
    for name, entries in {"names": files, "entry": {f"dumps/{far}/new": "x", **files}}.items():
        lines = (f'{{"name": "{n}", "size": {len(text)}}}\n{text}' for n, text in entries.items())
        project.write(f"{name}.bundle", "".join(lines))
        # With the runner gone, the payload's own bundle is what goes back.
        forge = f'cp "$RECORD/../{name}.bundle" .crabwrap-return; kill -9 $PPID; sleep 200'
        project.job(name, f'{TOOLS}[ "$N" = 1 ] || exit 0\n{forge}', TRANSFER)
    links = f"""cd "$CRABWRAP_CHECKPOINTS"; ln -s {outside} 1
        mkdir 2; ln -s {outside}/step 2; cp {outside}/.crabwrap-manifest.json 2"""
    project.job("links", f'{TOOLS}[ "$N" = 1 ] || exit 0\n{links}; exit 1')
    project.dag("JOB names names.sub\nJOB entry entry.sub\nJOB links links.sub")
    project.submit(*project.policy(POLICY + "checkpoints.keep = 1"))

    assert {path: path.read_bytes() for path in outside.iterdir()} == before
    for name, why in {
        "names": f"skipped damaged checkpoint 2: {outside}/step is missing",
        "entry": "not a place inside it",
        "links": "skipped damaged checkpoint 2: step is not a plain file",
    }.items():
        assert starts(project, name) == [0, 0]
        assert why in json.dumps(project.state(name)["history"][0]["outcome"]["findings"])
