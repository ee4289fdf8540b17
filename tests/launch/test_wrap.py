"""`wrap` with no pool. tests/pool/test_meaning.py shows that DAGMan agrees."""

import contextlib
import os
import re
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crabwrap import CrabwrapError, wrap
from crabwrap.store.folder import key_of

DAG = """JOB A a.sub
JOB B a.sub DIR .
SCRIPT DEFER 9 5 POST A check $RETURN
VARS B APPEND x="1"
RETRY ALL_NODES 3 UNLESS-EXIT 7
JOB C {
    executable = c
}
SPLICE S part.dag
PARENT A CHILD B S
NEWER_COMMAND than us
"""


@pytest.fixture
def here(project, monkeypatch):
    monkeypatch.chdir(project.path)
    project.write("a.sub", "executable = a\nqueue\n")
    project.write("part.dag", "JOB P a.sub\n")
    return project


def test_the_users_files_stay_and_unknown_lines_pass_through(here):
    here.write("my.dag", DAG)
    assert here.crabwrap("wrap", "my.dag").stdout == "my.crab.dag\n"
    text = (here.path / "my.crab.dag").read_text()
    assert (here.path / "my.dag").read_text() == DAG
    for line in (
        "NEWER_COMMAND than us",
        "RETRY C 1000 UNLESS-EXIT 2",
        "ABORT-DAG-ON A 3 RETURN 1",
        "PRE_SKIP B 5",
    ):
        assert line in text.splitlines()
    assert wrap("my.crab.dag").read_text() == text
    assert [node["name"] for node in here.status()["nodes"]] == ["A", "B", "C", "S+P"]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: re.sub(
            r"(?m)^(JOB|SCRIPT|RETRY|VARS|SPLICE) ", lambda m: f"  {m[1].lower()}\t", text
        ),
        lambda text: text.replace("UNLESS-EXIT 7", "\\\n # why\n unless_exit 7").replace(
            "JOB A", "// a\n\nJOB A"
        ),
    ],
)
def test_a_dag_as_people_type_it_gives_the_same_hooks(here, change):
    def hooks(text):
        (here.path / "my.dag").write_bytes(text.encode())
        return re.findall(r"(?m)^(?:SCRIPT|RETRY|JOB) .*", wrap("my.dag").read_text())

    assert hooks(change(DAG)) == hooks(DAG)


@pytest.mark.parametrize(
    "dag, said",
    [
        ("JOB A b.sub", r"my.dag, line 1: the submit file .*b.sub does not exist"),
        ("JOB Fit a.sub\nRETRY fit 2", "line 2: there is no node fit. Did you mean Fit?"),
        ("JOB A a.sub\nRETRY A many", "line 2: .* Write it as: RETRY node count"),
        ("JOB A a.sub\nJOB A a.sub", "line 2: A is defined twice"),
        ("JOB A {\nexecutable = a", "line 1: the submit description never ends"),
        ("JOB A a.sub\nPARENT A CHILD Z", "line 2: there is no node Z"),
        ("JOB A a.sub\nRETRY\xa0A 2", "line 2: it has a no-break space"),
        ("INCLUDE my.dag", "my.dag -> my.dag"),
        ("# JOB A a.sub", "has no nodes"),
    ],
)
def test_a_wrong_dag_is_named_and_nothing_is_written(here, dag, said):
    here.dag(dag)
    assert re.search(said, here.crabwrap("wrap", "my.dag", code=2).stderr)
    assert not list(here.path.glob("my.crab*")) and not list(here.path.glob("*.crabwrap"))


def test_what_cannot_be_wrapped_is_left_with_a_warning(here):
    here.write("two.sub", "executable = a\nqueue\narguments = 2\nqueue\n")
    here.dag("JOB A two.sub\nRETRY A 2\nSUBDAG EXTERNAL S later.dag\nFINAL F a.sub")
    with pytest.warns(UserWarning) as caught:
        text = wrap("my.dag").read_text()
    assert [str(warning.message) for warning in caught] == [
        "A: not wrapped, since it has more than one queue statement (two.sub).",
        "S: not wrapped, since its DAG does not exist yet.",
    ]
    assert "crabwrap-pre" not in text and "RETRY A 2\n" in text


def test_a_file_that_we_did_not_write_is_not_overwritten(here):
    here.dag("JOB A a.sub")
    here.write("my.crab.dag", "mine")
    assert "did not write it" in here.crabwrap("wrap", "my.dag", code=2).stderr


def test_the_policy_and_its_settings_stay_with_the_dag(here):
    def poll(*options):
        here.crabwrap("wrap", "my.dag", *options)
        return re.search(r"DEFER 4 (\d+)", (here.path / "my.crab.dag").read_text())[1]

    here.dag("JOB A a.sub")
    assert [poll("--policy", "crab"), poll(), poll("--set", "poll=9"), poll()] == [
        "30",
        "30",
        "9",
        "9",
    ]
    assert poll("--policy", "default") == "6"


def test_submit_names_what_is_wrong_before_it_submits(here, tmp_path):
    here.dag("JOB A a.sub")
    assert "Did you mean my.dag?" in here.crabwrap("submit", "my.dga", code=2).stderr
    assert "remote" in here.crabwrap("submit", "my.dag", "--", "-r", "ap2", code=2).stderr
    here.env["PATH"] = here.env["PATH"].split(os.pathsep)[0]
    assert "condor_submit_dag is not on PATH" in here.crabwrap("submit", "my.dag", code=2).stderr
    here.write("my.dag.crabwrap", "a file")
    assert "state folder" in here.crabwrap("wrap", "my.dag", code=2).stderr


def test_a_hook_that_cannot_be_executed_is_named(here, monkeypatch):
    from crabwrap.launch import programs

    broken = here.write("crabwrap-pre", "#!/no/such/python\n", 0o755)
    monkeypatch.setattr(programs.sysconfig, "get_path", lambda *_: str(here.path))
    with pytest.raises(CrabwrapError, match=f"{broken} cannot be executed"):
        programs.check_hooks()


@given(
    st.lists(
        st.text(min_size=1, max_size=300) | st.sampled_from(["..", "../x", "a/b", "a%2Fb", "$(x)"]),
        unique=True,
    )
)
def test_a_node_name_never_leaves_the_state_folder(names):
    keys = {key_of(name) for name in names}
    assert len(keys) == len(names)
    assert all(re.fullmatch(r"[^./$\s\"][^/$\s\"]{0,199}", key) for key in keys)


WORDS = [
    *DAG.split(),
    "\n",
    "\n",
    "\n",
    "\\\n",
    '"',
    "@=x",
    "@x",
    "SUBDAG",
    "EXTERNAL",
    "INCLUDE",
    "FINAL",
    "PRE",
    "DEBUG",
    "-1",
    "é",
    "\0",
    "ABORT-DAG-ON",
    "SUBMIT-DESCRIPTION",
]


@given(st.integers(0, len(DAG)), st.lists(st.sampled_from(WORDS), max_size=10))
@settings(max_examples=300)
def test_a_cut_or_generated_dag_raises_only_our_errors(tmp_path_factory, cut, words):
    folder = tmp_path_factory.getbasetemp()
    (folder / "a.sub").write_text("executable = a\nqueue\n")
    (folder / "part.dag").write_text("JOB P a.sub\n")
    (folder / "my.dag").write_text(DAG[:cut] + " ".join(words))
    with contextlib.suppress(CrabwrapError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert wrap(folder / "my.dag").read_text().startswith("# Written by crabwrap")
