import json

import pytest
from click.testing import CliRunner

from crabwrap.cli.main import cli


@pytest.fixture
def crabwrap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return lambda *words, **more: CliRunner().invoke(cli, words, catch_exceptions=False, **more)


def summary(result):
    return json.loads(result.stdout.splitlines()[0])


def test_probe_exits_1_only_for_a_failure(crabwrap, tool):
    assert crabwrap("probe", "Scratch,nvidia").exit_code == 0
    result = crabwrap("probe", "paths", "--path", "/no/\x1b[2J")
    assert result.exit_code == 1
    assert "is missing" in result.stdout
    assert "/no/\\x1b[2J" in result.stdout


def test_an_option_adds_its_pack_to_the_default_ones(crabwrap, tool, tmp_path):
    result = crabwrap("probe", "--dcgm-level", "2", "--command", "ib=x", "--out", "o", "--json")
    printed = summary(result)
    assert [pack["name"] for pack in printed["packs"]] == [
        "scratch",
        "cpu",
        "memory",
        "nvidia",
        "ib",
    ]
    assert printed["thorough"]
    assert printed == json.loads((tmp_path / "o/summary.json").read_text())


def test_a_flag_wins_over_the_policy(crabwrap, tmp_path):
    (tmp_path / "p.toml").write_text('version = 1\n[probes]\nmin_free = "1000TB"\n')
    assert crabwrap("probe", "scratch", "--policy", "p.toml").exit_code == 1
    assert crabwrap("probe", "scratch", "--policy", "p.toml", "--min-free", "0").exit_code == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["probe", "nvida"], "Did you mean nvidia?"),
        (["probe", "--duration", "soon"], "is not a time"),
        (["probe", "--timeout", "0"], "above zero"),
        (["probe", "--command", "ibstat"], "NAME=COMMAND"),
        (["probe", "--launcher", "'mpirun"], "No closing quotation"),
        (["probe", "--out", "/dev/null/logs"], "/dev/null/logs"),
        (["judge", "dcgm", "-"], "Did you mean dcgmi?"),
        (["judge", "nvme", "absent.txt"], "absent.txt"),
        (["judge", "nvme", "/dev/zero"], "larger than 32 MB"),
    ],
)
def test_bad_usage(crabwrap, words, message):
    result = crabwrap(*words)
    assert result.exit_code == 2
    assert message in result.output


@pytest.mark.parametrize(
    ("text", "verdict", "code"),
    [("index, pstate\r\n0, P0", "OK", 0), ("GPU is lost", "FAILED", 1), ("", "UNSUPPORTED", 0)],
)
def test_judge_exits_1_only_for_a_failure(crabwrap, text, verdict, code):
    result = crabwrap("judge", "nvidia-smi", "-", "--json", input=text.encode("utf-8-sig"))
    assert (summary(result)["verdict"], result.exit_code) == (verdict, code)


def test_judge_uses_the_exit_code(crabwrap):
    assert crabwrap("judge", "nvidia-smi", "-", "--exit-code", "15").stdout.startswith("FAILED")
