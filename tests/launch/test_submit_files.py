"""A plain submit file as a DAG, from its text to the submit files that PRE writes."""

import io
import os
import re

import htcondor2
import pytest
from offline import NOTE, Offline
from queue_forms import FORMS

from crabwrap import CrabwrapError, wrap
from crabwrap.attempt.runner.job import RunnerJob
from crabwrap.attempt.runner.returned import Work
from crabwrap.store.paths import Paths

HEAD = "executable = /bin/echo\n"
LIST = "arguments = $(x) $(Process) $(Row)\nqueue x from list.txt\n"


class Many(Offline):
    """many.sub, in the current directory."""

    def __init__(self, path):
        self.path, self.cluster, self.stand_ins = path, 40, ""
        self.state, self.log = path / "many.sub.crabwrap", path / "many.crab.sub.nodes.log"
        self.new_dagman()

    def wrap(self, text=None, items=None, policy=None):
        if text is not None:
            (self.path / "many.sub").write_text(HEAD + text)
        if items is not None:
            (self.path / "list.txt").write_text("".join(f"{item}\n" for item in items))
        self.text = wrap(self.path / "many.sub", policy).read_text()
        found = re.findall(r"(?m)^SCRIPT DEFER 4 \d+ (PRE|POST) (\S+) (.*)", self.text)
        self.scripts = {(kind.lower(), node): words for kind, node, words in found}
        return [node for kind, node in self.scripts if kind == "pre"]

    def new_dagman(self, done=None):
        super().new_dagman()
        self.env["_CONDOR_DAGMAN_LOG"] = f"{self.path}/many.crab.sub.dagman.out"
        rescue = self.path / "many.crab.sub.rescue001"
        rescue.unlink(missing_ok=True)
        if done is not None:
            rescue.write_text("".join(f"DONE {name}\n" for name in done))

    def submit_text(self, node):
        with open(Paths.of("many.sub").folder.submit_file(node), errors="replace") as file:
            return file.read()

    def value(self, node, key="arguments"):
        assert self.pre(node) == 0
        return htcondor2.Submit(self.submit_text(node)).expand(key)

    def values(self, nodes, key="arguments"):
        return [self.value(node, key) for node in nodes]


@pytest.fixture
def many(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Many(tmp_path)


def pipe(monkeypatch, text):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))


@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_queue(many, monkeypatch, name):
    form = FORMS[name]
    form.write(many.path, HEAD)
    pipe(monkeypatch, form.stdin)
    nodes = many.wrap()
    found = many.values(nodes)
    if name == "odd":
        found = [text[2:-2].replace('""', '"').replace("''", "'") for text in found]
    assert found == form.arguments
    monkeypatch.setattr("sys.stdin", None)
    assert many.wrap() == nodes  # with our own files there, and nothing piped in


def test_names_show_the_item(many):
    items = ["a.txt", "a.txt", "data/a.txt", "data_a.txt", "all_nodes", "é", "+", "job_0"]
    names = [re.sub("@[0-9a-f]{10}", "@*", name) for name in many.wrap(LIST, items)]
    assert names == [
        "a.txt", "a.txt@1", "data_a.txt@*", "data_a.txt", "all_nodes@*", "é", "item@*", "job_0@*",
    ]  # fmt: skip
    assert many.wrap("queue 2 x, y from (a 1)") == ["a:1", "a:1@1"]
    assert many.wrap("queue 2") == ["job_0", "job_1"]


def test_a_table_has_its_variables_in_its_first_row(many):
    if htcondor2.version().split()[1] < "25":
        pytest.skip("this HTCondor reads no tables")
    nodes = many.wrap("arguments = $(b)/$(a)\nqueue from table list.txt", ["a,b", "x y,1", "z,2"])
    assert many.values(nodes) == ["1/x y", "2/z"]


def test_files_from_windows_and_old_editors(many):
    (many.path / "many.sub").write_bytes(b"\xef\xbb\xbf# caf\xe9\r\n" + (HEAD + LIST).encode())
    (many.path / "list.txt").write_bytes(b"\xef\xbb\xbfa\r\ncaf\xe9\r\n")
    first, second = many.wrap()
    assert (first, many.pre(second)) == ("a", 0)
    assert b"\nx = caf\xe9\n" in (many.state / f"nodes/{second}.sub").read_bytes()


def test_a_count_of_zero_makes_no_job(many):
    assert many.values(many.wrap("arguments = a\nqueue 0\narguments = $(Process)\nqueue")) == ["0"]


def test_a_job_gets_its_checkpoint_back_whatever_its_number(many):
    policy = "version = 1\n[runner]\nenabled = true\n[checkpoints]\nenabled = true\n"
    (many.path / "policy.toml").write_text(policy)
    many.wrap("queue x in a b", policy="policy.toml")
    store = Work(RunnerJob(state_dir=str(many.state), key="b")).find_store()
    os.makedirs(f"{store.place(0)}/1")
    assert store.place(0) in many.value("b", "transfer_input_files")


def test_a_blank_line_makes_no_job_and_keeps_its_number(many):
    with pytest.warns(UserWarning, match="line 3: no job is made for 2 blank lines"):
        nodes = many.wrap(LIST, ["a", "", "b", " "])
    assert many.values(nodes) == ["a 0 0", "b 2 2"]


def test_all_jobs_have_one_cluster_until_they_start_over(many):
    nodes = many.wrap("arguments = $(Cluster) $(ClusterId) $(JobId)\nqueue 2")
    assert many.attempt(0, nodes[0]) == 0
    many.new_dagman(done=nodes[:1])
    assert many.value(nodes[1]) == "41 41 41.1"
    many.new_dagman()
    assert many.value(nodes[1]) == f"{many.dagman} {many.dagman} {many.dagman}.1"


def test_another_executable_begins_another_cluster(many):
    nodes = many.wrap("arguments = $(Cluster).$(Process)\nqueue 2\nexecutable = /bin/ls\nqueue")
    assert many.values(nodes) == ["41.0", "41.1", "42.0"]


def test_expressions_keep_the_meaning_of_procid(many):
    text = """odd = MY.ProcId % 2
        +Odd = $(odd) + TARGET.ProcId + size("ProcId")
        arguments = ProcId $$(ProcId) $$([ProcId + ClusterId])
        queue
        rank = -ProcId
        queue"""
    node = many.wrap(text)[1]
    assert many.value(node, "MY.Odd") == '1 % 2 + TARGET.ProcId + size("ProcId")'
    assert many.value(node) == "ProcId 1 $$([1 + 41])"
    assert many.value(node, "rank") == "-1"


def test_after_an_edit_of_the_list_no_job_takes_a_finished_ones_numbers(many):
    many.wrap(LIST, ["a", "b", "bda", "c"])
    assert [many.attempt(0, "a"), many.attempt(0, "b"), many.attempt(1, "bda")] == [0, 0, 1]
    many.new_dagman(done=["a", "b"])
    with pytest.warns(UserWarning, match=r"2 new jobs: new, bad.* new has \$\(Process\) 4"):
        many.wrap(items=["new", "c", "bad", "b"])
    assert many.values(["new", "c", "bad"]) == ["new 4 4", "c 3 3", "bad 2 2"]
    with pytest.warns(UserWarning, match="1 new job: late"):
        many.wrap(items=["late", "new"])
    assert many.value("late") == "late 5 5"
    many.new_dagman()  # with no rescue file, it starts over
    assert many.values(["late", "new"]) == ["late 0 0", "new 1 1"]
    many.wrap(items=["new", "late"])
    assert many.values(["late", "new"]) == ["late 0 0", "new 1 1"]


def test_the_loss_of_the_numbers_is_told(many):
    assert many.attempt(0, many.wrap(LIST, ["a"])[0]) == 0
    (many.state / "jobs.json").write_text("{")
    with pytest.warns(UserWarning, match="has lost the numbers of its jobs"):
        assert many.wrap() == ["a"]


def test_before_any_run_an_edit_numbers_afresh(many):
    many.wrap(LIST, ["a", "b"])
    assert many.values(many.wrap(items=["b", "c"])) == ["b 0 0", "c 1 1"]


@pytest.mark.filterwarnings("ignore:.* new job")
def test_a_statement_is_known_by_what_it_sets_and_not_by_its_place(many):
    def wrap_with(*words, head=""):
        return many.wrap(head + "".join(f"arguments = {word}\nqueue\n" for word in words))

    (a,) = wrap_with("a")
    assert many.attempt(0, a) == 0
    b, same, c = wrap_with("b", "a", "c")
    assert same == a and b.startswith("b@") and c.startswith("c@")
    assert wrap_with("c", "b", head="request_memory = 1GB\n") == [c, b]
    assert wrap_with("d")[0] not in (a, b, c)


@pytest.mark.parametrize(
    "text",
    [
        "arguments = sig\nqueue 2\narguments = bkg\nrequest_memory = {}\nqueue 3",
        "request_memory = $(m)\nm = 1\nqueue in a b\nm = {}\nqueue in c d",
    ],
)
def test_more_memory_for_one_statement_makes_no_new_jobs(many, text):
    nodes = many.wrap(text.format(200))
    assert many.attempt(0, nodes[-1]) == 0
    assert many.wrap(text.format(400)) == nodes


@pytest.mark.filterwarnings("ignore:.* new job")
def test_settings_that_no_job_ran_with_are_not_called_done(many):
    (done,) = many.wrap("arguments = A\nqueue")
    assert many.attempt(0, done) == 0
    many.wrap("arguments = B\nqueue")
    assert done not in many.wrap("arguments = B\nqueue\narguments = C\nqueue")


@pytest.mark.parametrize(
    "first, rest",
    [
        ("n = 1\nqueue", "n = 2\nqueue\narguments = other\nqueue"),
        ("requirements = A\nqueue x in t", "requirements = B\nqueue x in t"),
    ],
)
def test_a_failed_statement_does_not_take_the_name_of_one_that_is_deleted(many, first, rest):
    head = "request_memory = $INT(n)\narguments = $(n)\nn = 1\n"
    done, failed, *_ = many.wrap(f"{head}{first}\n{rest}")
    assert [many.attempt(0, done), many.attempt(1, failed)] == [0, 1]
    assert many.wrap(head + rest)[0] == failed


def test_a_failed_job_that_is_gone_from_among_its_like_is_told_of(many):
    assert many.wrap("request_memory = 1\nqueue\nrequest_memory = 2\nqueue") == ["job_0", "job_1"]
    assert [many.attempt(0, "job_0"), many.attempt(1, "job_1")] == [0, 1]
    with pytest.warns(UserWarning, match="no longer has job_1, which had not succeeded"):
        many.wrap("request_memory = 2\nqueue")


def test_a_finished_item_that_is_put_back_stays_finished(many):
    many.wrap(LIST, ["a", "b"])
    assert [many.attempt(0, "a"), many.attempt(1, "b")] == [0, 1]
    many.new_dagman(done=[])
    (many.path / "many.crab.sub.rescue001").write_text("# Nodes premarked DONE: 1\nDONE a\n")
    many.wrap(items=["b"])
    assert many.attempt(1, "b") == 1
    many.new_dagman(done=[])
    many.wrap(items=["a", "b"])
    assert many.pre("a") == 5


def test_an_empty_pipe_does_not_bring_back_the_last_items(many, monkeypatch):
    pipe(monkeypatch, "a\n")
    assert many.wrap("queue x from -") == ["a"]
    pipe(monkeypatch, "")
    with pytest.raises(CrabwrapError, match="standard input, which has none"):
        many.wrap()


def test_a_variable_may_be_called_process(many):
    nodes = many.wrap("arguments = $(process) $(ProcId)\nqueue 1, process in ttbar wjets")
    assert many.values(nodes) == ["ttbar 0", "wjets 1"]
    assert "queue Process,Cluster from (wjets," in many.submit_text("wjets")


def test_an_edit_counts_from_the_next_wrap_even_for_a_dagman_that_runs(many):
    many.wrap("arguments = old $(x)\nqueue x in a b")
    running = many.scripts
    (many.path / "many.sub").write_text(f"{HEAD}arguments = new $(x)\nqueue x in a b")
    assert many.value("a") == "old a"
    many.wrap()
    many.scripts = running
    assert many.value("b") == "new b"


def test_items_are_one_kind_unless_they_ask_for_other_machines(many):
    def kinds(nodes):
        assert not any(map(many.pre, nodes))
        return len({NOTE.search(many.submit_text(node))[2] for node in nodes})

    assert kinds(many.wrap(LIST, [f"{w} {n}" for w in ("fit", "sum") for n in range(4)])) == 1
    with pytest.warns(UserWarning, match="new jobs"):
        assert kinds(many.wrap("request_gpus = $(n)\nqueue x, n from (\na 0\nb 1\nc 1\n)")) == 2


def test_a_pattern_does_not_match_our_own_files(many):
    (many.path / "data").touch()
    assert many.wrap("queue matching *") == many.wrap() == ["data", "many.sub"]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("", None),
        ("getenv = false", None),
        ("getenv = True", "*"),
        ("getenv = A, B_*\narguments = $ENV(C) $ENV(D:4)", "A B_* C D"),
    ],
)
def test_dagman_gets_only_the_environment_that_the_jobs_ask_for(many, text, wanted):
    many.wrap(f"{text}\nqueue")
    assert re.findall("ENV GET (.*)", many.text) == [wanted] * bool(wanted)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("arguments = 1", "many.sub has no queue statement of its own. Add"),
        ("oops\nqueue", "line 2: this line cannot be read. Write it as"),
        ("if true\nqueue\nendif", "line 3: .* inside an if. Put it after the endif"),
        ("include : q.inc", "line 2: q.inc has a queue statement. Move that into many.sub"),
        ("include : no.inc\nqueue", "line 2: no.inc does not exist"),
        ("queue x from no.txt", "line 2: no.txt cannot be read: No such file"),
        ("queue x from wide.txt", "line 2: wide.txt is binary or UTF-16"),
        ("queue x from cat no.txt |", "(?s)line 2: `cat no.txt` failed .* No such file.*no shell"),
        ("queue x from no-such-program |", "line 2: `no-such-program` cannot be run"),
        ("queue x from |", "line 2: `` cannot be run"),
        ("queue x from -", r"line 2: .* standard input, which has none. Try: ls \| crabwrap"),
        ("queue x from (\na", "line 2: its list never ends"),
        ("queue x in [::0] a", r"line 2: \[::0\] is no slice"),
        ("queue x in files a", "line 2: files cannot follow in"),
        ("queue matching a[[:digit:]]", r"line 2: .* in a pattern, .* Write \[\*\]"),
        ("submit_fail_empty_matches = true\nqueue matching * no*", r"line 3: no\* matches nothing"),
        ("queue many", "line 2: many is no count of jobs"),
        ("queue -1", "line 2: -1 is no count of jobs"),
        ("queue x form list.txt", "line 2: x form list.txt is no count of jobs. Write it as"),
        ("queue 0", "line 2: this queues no job"),
        ("queue matching *.no", "line 2: this queues no job"),
        ("queue\nqueue 2000000", "line 3: one file can queue 2,000,000 jobs"),
        ("universe = parallel\nqueue\nqueue", "line 3: its parallel jobs start together"),
        ("executable = /usr/bin/condor_dagman\nqueue", "line 3: its job is DAGMan"),
        ("max_idle = few\nqueue", "max_idle is few"),
        ("".join(f"a{n} = 1\nqueue\n" for n in range(5000)), "too many queue statements"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_refused_with_its_place(many, monkeypatch, text, said):
    (many.path / "q.inc").write_text("queue\n")
    (many.path / "wide.txt").write_text("a\n", encoding="utf-16")
    pipe(monkeypatch, "")
    with pytest.raises(CrabwrapError, match=said):
        many.wrap(text)
    assert not many.state.exists()


@pytest.mark.parametrize(
    ("text", "is_one"),
    [
        *((text, True) for text in ("#\n\n+A=1", "Queue", "include ifexist: a", "include:a")),
        *((text, True) for text in ("use template : x", "if true", "job = a", "a @=end")),
        ("executable a\nqueue", True),
        ("JOB A a.sub\nSCRIPT PRE A \\\n  queue", False),
        *((text, False) for text in ("", "JOB A a.sub", "INCLUDE a:b", "SET_JOB_ATTR a = 1")),
        *((text, False) for text in ('VARS A a="b"', "JOB A {\nexecutable = a\nqueue\n}")),
    ],
)
def test_a_submit_file_is_told_by_its_content(many, text, is_one):
    (many.path / "file").write_text(text)
    assert Paths.of("file").is_submit_file == is_one
