import pytest
from analysis.made import crabwrap

from crabwrap import load_policy

HIDDEN = 'version = 1\n[[rule]]\nname = "all"\n[[rule]]\nname = "late"\nexit_codes = [3]\n'


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["default", "crab", "GPU"])
def test_init_starts_a_file_that_decides_as_the_shipped_one(name):
    crabwrap("init", name)
    assert "policy.toml is valid" in crabwrap("check", "policy.toml").stdout
    assert load_policy("policy.toml").hash == load_policy(name).hash


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "policy.toml").write_text("mine")
    assert "policy.toml exists" in crabwrap("init", code=2).stderr
    assert (tmp_path / "policy.toml").read_text() == "mine"
    assert "[[rule]]" in crabwrap("init", "-o", "-").stdout


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        (["crub"], "Did you mean crab?"),
        (["mine.toml"], "crabwrap init -o mine.toml"),
        (["-o", "mine.json"], "ends in .toml"),
        (["-o", "no/such.toml"], "cannot be written"),
    ],
)
def test_init_names_the_cure(words, cure):
    assert cure in crabwrap("init", *words, code=2).stderr


def test_check_gives_one_message_for_each_mistake(tmp_path):
    (tmp_path / "p.toml").write_text(f'{HIDDEN}max_retrys = 1\ndelay = "soon"\n')
    first, second = crabwrap("check", "p.toml", code=2).stderr.splitlines()
    assert first.endswith('p.toml: rule "late": max_retrys is not a key. Did you mean max_retries?')
    assert "'soon' is not a time" in second


def test_check_warns_of_a_hidden_rule(tmp_path):
    (tmp_path / "p.toml").write_text(HIDDEN)
    assert 'rule "late" can never match: rule "all"' in crabwrap("check", "p.toml").stderr
    assert "1 warning" in crabwrap("check", "p.toml", "--strict", code=1).stdout


def test_check_covers_settings():
    assert "Did you mean memory?" in (
        crabwrap("check", "default", "--set", "limits.memry=1GB", code=2).stderr
    )
