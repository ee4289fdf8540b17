"""`crabwrap hang` and `torch-hang`: finding dumps, reading them, and naming hosts."""

import json
import os
import pickle
import subprocess
import sys
import time

import pytest
from diagnose.made_dumps import write_hang
from invoke import invoke

from crabwrap.core.evidence import Evidence
from crabwrap.core.outcome import Outcome
from crabwrap.diagnose.hang import diagnose

SETTING = "TORCH_FR_DUMP_TEMP_FILE="


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Each place has dumps that blame a different rank, so the answer shows where we looked."""
    (tmp_path / "node/logs/today").mkdir(parents=True)
    write_hang(tmp_path / "node-decoy", stuck=0)  # its name begins as the root's does
    monkeypatch.chdir(tmp_path / "node")
    return tmp_path / "node"


def findings(node, text="", log="logs/today/job.out", host="first-host", **more):
    (node / log).parent.mkdir(parents=True, exist_ok=True)
    (node / log).write_text(text)
    evidence = Evidence(directory=str(node), logs=[str(node / log)], **more)
    return diagnose(Outcome(node="train", exit_code=1, host=host), evidence)


def hang(*arguments):
    return invoke(["hang", *arguments])


def ranks(*arguments):
    return json.loads(hang(*arguments, "--json").stdout)["ranks"]


def make_old(paths):
    for path in paths:
        os.utime(path, (1000, 1000))


def test_the_rules_apply_in_order(node):
    setting = f"{SETTING}{node}/named/trace_\n"
    for stuck, place in enumerate(["checkpoints", "logs/today/checkpoints", "named", "told"], 1):
        write_hang(node / place, stuck, size=5)
        assert findings(node, setting, dumps=str(node / "told"))["ranks"] == [stuck]


def test_an_explicit_path_outside_the_root_is_a_decoy(node):
    assert "outside the allowed roots" in findings(node, dumps="../node-decoy")["summary"]
    write_hang(node / "checkpoints", 3)
    assert findings(node, dumps=f"{node}-decoy")["ranks"] == [3]


@pytest.mark.parametrize("prefix", ["{}-decoy/trace_", "../node-decoy/trace_", "link/trace_"])
def test_a_prefix_outside_the_root_is_a_decoy(node, prefix):
    (node / "link").symlink_to(f"{node}-decoy")
    write_hang(node / "checkpoints", 3)
    assert findings(node, SETTING + prefix.format(node))["ranks"] == [3]


@pytest.mark.parametrize("place", ["logs/today/checkpoints", "checkpoints"])
def test_checkpoints_that_lead_outside_the_root_are_a_decoy(node, place):
    (node / place).symlink_to(f"{node}-decoy")
    assert findings(node) == {}


def test_dumps_that_lead_outside_the_root_are_a_decoy(node):
    (node / "checkpoints").mkdir()
    for rank in range(4):
        (node / f"checkpoints/trace_{rank}").symlink_to(f"{node}-decoy/trace_{rank}")
    assert findings(node) == {}


def test_a_logs_folder_above_the_root_is_a_decoy(tmp_path):
    write_hang(tmp_path / "checkpoints", 0)
    assert findings(tmp_path / "logs/node", log="job.out") == {}


def test_the_search_stops_at_the_nearest_logs_folder(node):
    write_hang(node / "checkpoints", 3)
    assert findings(node, log="logs/run/logs/job.out") == {}


@pytest.mark.parametrize("line", ["{}my/t_\r\n", 'export {}"my/t_"', "\ufeff+ {}'my/t_' python x"])
def test_the_prefix_as_shells_print_it(node, line):
    write_hang(node / "my", 2, "t_")
    assert findings(node, line.format(SETTING))["ranks"] == [2]


def test_the_prefix_counts_in_the_first_thousand_lines(node):
    write_hang(node / "my", 2)
    assert findings(node, "\n" * 999 + f"{SETTING}my/trace_")["ranks"] == [2]
    assert findings(node, "\n" * 1000 + f"{SETTING}my/trace_") == {}


def test_an_earlier_attempts_dumps_do_not_count(node):
    folder = write_hang(node / "checkpoints", stuck=None)
    make_old([folder / "trace_2"])
    assert "Rank 2 left no dump" in findings(node, since=time.time() - 60)["summary"]
    make_old(folder.iterdir())
    assert findings(node, since=time.time() - 60) == {}
    assert "earlier attempt" in hang(folder, "--since", "1h").stderr


def test_the_newest_set_counts_and_checkpoints_are_no_dumps(node):
    make_old(write_hang(node / "checkpoints", 1, "a_", size=6).iterdir())
    write_hang(node / "checkpoints", 2, "b_")
    (node / "checkpoints/shard_0").write_bytes(pickle.dumps({"weights": []}))
    assert findings(node)["ranks"] == [2]


def test_path_is_a_folder_a_prefix_a_dump_or_a_log(node):
    write_hang(node / "checkpoints", 2, "run7")
    (node / "logs/job.out").touch()
    for path in ("checkpoints", "checkpoints/run7", "logs/job.out"):
        assert ranks(path) == [2]
    assert ranks(write_hang(node / "other", 1) / "trace_3") == [1]


def test_digits_belong_to_the_prefix_only_if_the_dumps_say_so(node):
    assert ranks(write_hang(node / "long", 11, "job42", size=12)) == [11]
    for path in write_hang(node / "part", 42, size=48).glob("trace_*"):
        if int(path.name[6:]) < 40:  # one host's share, 40 to 47, is not ranks 0 to 7
            path.unlink()
    assert ranks(node / "part") == [42]


def test_a_person_can_allow_another_root(node):
    (node / "job.out").write_text(f"{SETTING}{node}-decoy/trace_")
    refused = hang("job.out")
    assert refused.exit_code == 2 and "outside the allowed roots" in refused.stderr
    assert ranks("job.out", "--root", f"{node}-decoy") == [0]
    assert ranks("job.out", "--dumps", f"{node}-decoy") == [0]
    assert hang("job.out", "--dumps", f"{node}-decoy", "--root", node).exit_code == 2


def test_a_pickle_that_names_a_global_is_refused_and_runs_nothing(node):
    trap = f"cos\nmkdir\n(V{node}/ran\ntR.".encode()
    (node / "trace_0").write_bytes(trap)
    result = hang(node)
    assert result.exit_code == 2 and "names the global os.mkdir" in result.stderr
    assert "refused" in findings(node, dumps=str(node))["summary"]
    assert not (node / "ran").exists()
    pickle.loads(trap)  # the trap is a real one
    assert (node / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\x80\x02}r\xff\xff\xff\x7f.",  # asks for 32 GB
        b'{"entries": [{"retired": true}]}',
        b'{"entries": 5}',
        b'{"pg_config": {"0": {"ranks": "[999999999]"}}}',
        b'{"entries":' + b"[" * 5000,
    ],
    ids=range(6),
)
def test_what_is_not_a_dump_gets_a_message(node, content):
    (node / "trace_0").write_bytes(content)
    result = hang(node)
    assert result.exit_code == 2 and "trace_0 is refused" in result.stderr


def test_a_dump_may_not_be_huge(node):
    with open(node / "trace_0", "wb") as file:
        file.truncate(2**34)
    assert "larger than 64 MB" in hang(node).stderr


def test_a_dump_that_was_cut_short_convicts_nobody(node):
    write_hang(node, 2)
    os.truncate(node / "trace_1", 100)
    assert ranks(node) == [2]
    os.truncate(node / "trace_2", 100)
    report = json.loads(hang(node, "--json").stdout)
    assert (report["verdict"], report["suspects"]) == ("unclear", [1, 2])


def test_a_host_is_named_only_on_evidence(node):
    folder = write_hang(node / "checkpoints", 2)
    assert "guilty_hosts" not in findings(node)
    nccl = (
        "gpu9:74:357 [1] NCCL INFO comm 0x5 rank 2 nranks 3 cudaDev 1 - Init COMPLETE\n"
        "gpu2:74:357 [1] NCCL INFO ncclCommInitRank comm 0x6 rank 2 nranks 4 cudaDev 1\n"
    )
    assert findings(node, nccl)["guilty_hosts"] == ["gpu2"]
    torchrun = "  host      : gpu3.example\n  rank      : 2 (local_rank: 0)\n"
    assert findings(node, torchrun)["guilty_hosts"] == ["gpu3.example"]
    assert "guilty_hosts" not in findings(node, nccl + torchrun)
    (folder / "hosts.json").write_text('{"2": "gpu7"}')
    assert findings(node, nccl)["guilty_hosts"] == ["gpu7"]
    (folder / "hosts.json").write_text('{"2": "x\\" || true"}')
    assert "guilty_hosts" not in findings(node)


@pytest.mark.parametrize(
    ("hosts", "guilty"),
    [
        (["gpu2", "gpu2", "GPU1", "GPU1"], "gpu1.example.org"),
        (["gpu1", "gpu1", "gpu2", "gpu2"], "gpu2.example.org"),
        (["gpu1", "gpu1", "gpu2.example.net", "gpu2.example.net"], "gpu2.example.net"),
        (["3f9c1a7e"] * 4, "gpu1.example.org"),
    ],
)
def test_a_guilty_host_gets_the_name_that_the_pool_knows(node, hosts, guilty):
    folder = write_hang(node / "checkpoints", 2)
    (folder / "hosts.json").write_text(json.dumps(dict(enumerate(hosts))))
    assert findings(node, host="gpu1.example.org")["guilty_hosts"] == [guilty]


def test_what_a_person_sees(node):
    (write_hang(node / "d", 2) / "hosts.json").write_text('{"2": "gpu7"}')
    result = hang("d")
    assert result.exit_code == 1
    assert "rank 2 on gpu7 never reached all_reduce #2 of group 0" in result.stdout
    assert hang(write_hang(node / "alone", 0, size=1)).exit_code == 0
    assert "at least 4 ranks" in hang("d", "--world-size", 2).stderr
    assert "not a time" in hang("d", "--since", "noon").stderr


def test_the_handlers_import_nothing_heavy():
    script = "import sys, crabwrap.diagnose.hang, crabwrap.diagnose.cmssw; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"dataclasses", "click", "rich", "torch"}.isdisjoint(loaded)
