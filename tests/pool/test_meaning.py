"""A wrapped DAG keeps its meaning: plain and wrapped, the same things run, and end the same way."""

import re
import shutil

import pytest
from pool.harness import Project

pytestmark = [pytest.mark.pool, pytest.mark.main_job]

# Notes its name, arguments and directory, and exits with the n-th of the codes in its first word.
NOTE = """
    codes=(${1//,/ }); name=$2
    n=$(grep -c "^$name " "@ROOT@/notes")
    echo "$name $n in ${PWD#"@ROOT@"}: ${*:3}" >>"@ROOT@/notes"
    echo "$name says so"
    exit "${codes[$n]:-${codes[-1]}}"
"""
SUB = """
    executable = @ROOT@/note
    universe = local
    arguments = $(codes:0) $(JOB) $(word:) retry=$(RETRY)
    queue
"""

CASES = {
    "scripts": """
        JOB A a.sub
        SCRIPT PRE A note 0 A.pre $JOB $retry $MAX_RETRIES $NODE_COUNT
        SCRIPT POST A note 0 A.post $RETURN $PRE_SCRIPT_RETURN $JOB_COUNT $EXIT_CODES x$JOB
        JOB Forgiven a.sub
        VARS Forgiven codes="7"
        SCRIPT POST Forgiven note 0 Forgiven.post $RETURN $PRE_SCRIPT_RETURN
        JOB Refused a.sub
        SCRIPT POST Refused note 4 Refused.post $RETURN
        JOB BadPre a.sub
        SCRIPT PRE BadPre note 2,3,0 BadPre.pre $RETRY
        SCRIPT POST BadPre note 0 BadPre.post $RETRY $MAX_RETRIES
        RETRY BadPre 2
        JOB Skipped a.sub
        SCRIPT PRE Skipped note 9 Skipped.pre
        SCRIPT POST Skipped note 0 Skipped.post
        PRE_SKIP Skipped 9
        JOB Five a.sub
        SCRIPT PRE Five note 5 Five.pre
        JOB Deferred a.sub
        SCRIPT DEFER 8 1 PRE Deferred note 8,8,0 Deferred.pre
        SCRIPT DEFER 6 1 DEBUG debug.txt STDOUT POST Deferred note 6,0 Deferred.post
        JOB NoScript a.sub
        SCRIPT PRE NoScript absent
        JOB Next a.sub
        PARENT A Forgiven Skipped Deferred CHILD Next
        JOB Futile a.sub
        PARENT Refused CHILD Futile
    """,
    "retries": """
        # names before their definitions, odd case, continuations
        retry Twice 2
        Job Twice a.sub
        vars Twice codes="1,2,0" \\
            word="a\\"b"
        JOB Unless a.sub
        VARS Unless codes="1,42"
        RETRY Unless 5 UNLESS-EXIT 42
        RETRY Unless 4
        JOB ByPost a.sub
        VARS ByPost codes="42"
        SCRIPT POST ByPost note 1,6 ByPost.post $RETURN
        RETRY ByPost 5 UNLESS-EXIT 6
        JOB Many a.sub
        VARS Many codes="3"
        RETRY Many 3
        JOB Done a.sub DONE
        JOB Noop absent.sub NOOP
        SCRIPT POST Noop note 0 Noop.post $RETURN
        JOB a:0 a.sub
        PARENT Done Noop CHILD a:0
        CATEGORY Twice few
        MAXJOBS few 1
        PRIORITY Many 3
    """,
    "abort": """
        JOB A a.sub
        VARS A codes="1,42"
        RETRY A 5
        ABORT-DAG-ON A 42 RETURN 2
        JOB B a.sub
        PARENT A CHILD B
    """,
    "abort_on_success": """
        JOB A a.sub
        ABORT-DAG-ON A 0 RETURN 0
        JOB B a.sub
        PARENT A CHILD B
    """,
    "descriptions": """
        SUBMIT-DESCRIPTION shared {
            executable = @ROOT@/note
            universe = local
            arguments = 0 $(JOB) $(word)
        }
        JOB S1 shared
        JOB S2 shared DIR d
        VARS S1 word="one"
        VARS S2 word="two"
        JOB Inline {
            executable = @ROOT@/note
            universe = local
            arguments = 1,0 $(JOB) inline
        }
        RETRY Inline 1
        JOB Before set.sub
        VARS Before PREPEND word="vars"
        JOB After set.sub
        VARS After APPEND word="vars" requirements="true || false"
        JOB Multi multi.sub
        SCRIPT POST Multi note 0 Multi.post $RETURN $JOB_COUNT
        JOB Included included.sub DIR d
        JOB Written written.sub
        SCRIPT PRE Written /bin/cp a.sub written.sub
        JOB Bom bom.sub
    """,
    "nesting": """
        JOB A a.sub
        SCRIPT PRE ALL_NODES note 0 $JOB pre
        SPLICE S splice.dag DIR d
        SPLICE T splice.dag DIR d
        SUBDAG EXTERNAL Inner inner.dag DIR d
        JOB Z a.sub DIR d
        PARENT A CHILD S
        PARENT S CHILD T Z
        INCLUDE more.dag
        SUBDAG EXTERNAL Wrapped other.dag DIR d
        SCRIPT PRE Wrapped note 0 never
        INCLUDE last.dag
    """,
    "final": """
        JOB A a.sub
        VARS A codes="1"
        JOB B a.sub
        SERVICE Helper a.sub
        CONFIG lenient
        FINAL F a.sub
        SCRIPT PRE F note 0 F.pre $DAG_STATUS $FAILED_COUNT
        RETRY ALL_NODES 1
    """,
    "rescue": """
        JOB A a.sub
        JOB B a.sub
        PARENT A CHILD B
    """,
    "usedagdir": """
        JOB A a.sub
        SCRIPT POST A note 0 A.post
        SUBDAG EXTERNAL Inner d/inner.dag
    """,
    "always_post": """
        JOB A a.sub
        SCRIPT PRE A note 6 A.pre
        SCRIPT POST A note 0 A.post $RETURN $PRE_SCRIPT_RETURN
        JOB B a.sub
        SCRIPT PRE B note 6 B.pre
        SCRIPT POST B note 1 B.post $RETURN
        JOB C a.sub
        PARENT A CHILD C
    """,
}
FILES = {
    "a.sub": SUB,
    "d/a.sub": SUB,
    # DAGMan 23 miscounts a SERVICE job that is alone in the queue, and then exits 1 for that.
    "lenient": "DAGMAN_USE_STRICT = 0\n",
    "bom.sub": SUB.replace("queue", "QUEUE 1"),
    "set.sub": SUB.replace("queue", "word = file\n    requirements =\n    queue"),
    "multi.sub": SUB.replace("$(JOB)", "$(JOB)$(item)").replace("queue", "queue item in (x, y)"),
    "d/included.sub": "include : common.inc\nword = $Fnx(SUBMIT_FILE)\nqueue",
    "d/common.inc": SUB.replace("queue", ""),
    "more.dag": 'JOB Later a.sub\nVARS Later codes="1,0"\nRETRY Later 1\nPARENT Later CHILD Z\n',
    "last.dag": "SUBDAG EXTERNAL Last last_inner.dag DIR d\n",
    "d/splice.dag": "JOB X a.sub\nSCRIPT POST X ../note 0 $JOB post\n"
    "SPLICE U deep.dag\nPARENT X CHILD U\n",
    "d/deep.dag": 'JOB Y a.sub\nVARS Y word="deep"\n',
    "d/inner.dag": 'JOB I a.sub\nVARS I codes="1,0"\nRETRY I 1\n',
    "d/other.dag": "JOB O a.sub\n",
    "d/last_inner.dag": 'JOB L a.sub\nVARS L codes="1,0"\nRETRY L 1\n',
}
FLAGS = {"usedagdir": ["-usedagdir"], "always_post": ["-AlwaysRunPost"]}


def build(path, case):
    project = Project(path)
    files = {**FILES, "my.dag": CASES[case], "notes": ""}
    if case == "rescue":
        files["my.dag.rescue001"] = "# Rescue DAG\nDONE A\n"
    for name, text in files.items():
        project.write(name, text.replace("@ROOT@", str(path)))
    shutil.copy(project.script("note", NOTE.replace("@ROOT@", str(path))), path / "d")
    return project


def results(project, dag, code):
    rescues = sorted(project.path.glob(f"{dag}.rescue*"))
    done = re.findall(r"(?m)^DONE (\S+)", rescues[-1].read_text()) if rescues else []
    debug = project.path / "debug.txt"
    said = re.findall(r"(?m)^\S+ says so", debug.read_text()) if debug.exists() else []
    return sorted((project.path / "notes").read_text().splitlines()), code, sorted(done), said


@pytest.mark.parametrize("case", CASES)
def test_plain_and_wrapped_run_alike(project, case):
    plain, wrapped = build(project.path / "plain", case), build(project.path / "wrapped", case)
    flags = FLAGS.get(case, [])
    cwd, dag = ("record", "../my.dag") if case == "usedagdir" else (".", "my.dag")
    wrapped.policy("")
    plain.run("condor_submit_dag", *flags, dag, cwd=cwd)
    wrapped.crabwrap("submit", dag, "--policy", wrapped.path / "policy.toml", "--", *flags, cwd=cwd)

    expected = results(plain, "my.dag", plain.finish("my.dag"))
    found = results(wrapped, "my.crab.dag", wrapped.finish())
    if case == "abort_on_success":  # DAGMan takes our exit 3 for the node's own result
        expected, found = expected[:2], found[:2]
    assert expected[0] and found == expected
    assert list((wrapped.path / "my.dag.crabwrap/nodes").glob("*.json"))
    fine = case in ("descriptions", "nesting", "rescue", "usedagdir")
    assert (wrapped.status()["state"] == "succeeded") == fine


def test_a_final_node_does_not_hide_a_failure(project):
    made = build(project.path, "final")
    assert "1 failed" in made.submit(*made.policy(""), code=1).stdout
    assert made.finish() == 0


def test_a_multi_job_nodes_outcome_is_its_first_real_failure(project):
    body = '[ "$1" = 1 ] || sleep 200; echo "proc $1 broke" >&2; exit 84'
    project.job("a", body, "arguments = $(Process)\nerror = a.$(Process).err", "queue 3")
    project.dag("JOB A a.sub")
    project.submit("--set", "max_retries=0", code=1)
    outcome = project.state("A")["history"][0]["outcome"]
    assert (outcome["exit_code"], outcome["log"]) == (84, "proc 1 broke")
    assert outcome["job_id"].endswith(".1")


def test_spaces_accents_and_windows_files_work(project):
    made = Project(project.path / "My Analysis é")
    made.job("a", '[ "$N" = 2 ]')
    made.script("pre", 'echo "$@" >>pre.txt')
    made.write("part.dag", "JOB B a.sub\n")
    made.dag("JOB\tA a.sub\nSCRIPT PRE A pre $JOB\nJOB ../é a.sub\nSPLICE S part.dag")
    made.write("a.sub", made.path.joinpath("a.sub").read_text().replace("$(JOB)", "$(Cluster)"))
    options = made.policy('extends = "default"')
    for name in ("my.dag", "a.sub", "part.dag", "policy.toml"):
        path = made.path / name
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    (made.record / ".._é.1").mkdir()
    made.submit(*options)
    assert (made.path / "pre.txt").read_text() == "A\nA\n"
    assert len(made.runs("S+B")) == 2
    assert not list(made.path.joinpath("my.dag.crabwrap").glob("é*"))
