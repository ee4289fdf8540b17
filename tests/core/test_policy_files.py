import json

import pytest

from crabwrap import CrabwrapError, load_policy

CLEAN = 'version = 1\n[[rule]]\nname = "x"\naction = "park"\ndelay = "90m"\n'


def written(folder, text, name="p.toml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("action", "Action").replace("park", " PARK").replace("90m", "1h 30m"),
    ],
)
def test_a_file_as_people_save_it_is_the_same_policy(tmp_path, text):
    assert load_policy(written(tmp_path, text)).hash == load_policy(written(tmp_path, CLEAN)).hash


def test_json_toml_and_a_dict_agree(tmp_path):
    document = {"version": 1, "rule": [{"name": "x", "action": "park", "delay": 5400}]}
    sources = (
        document,
        written(tmp_path, json.dumps(document), "p.json"),
        written(tmp_path, CLEAN),
    )
    assert len({load_policy(source).hash for source in sources}) == 1


def test_extends_puts_own_rules_first_and_merges_tables():
    own = {
        "extends": "default",
        "limits": {"memory": "64GB"},
        "rule": [{"name": "disk", "causes": ["disk"]}],
    }
    policy = load_policy(own, ["rule.other.max_retries=7", "limits.delay=1m"])
    names = [rule.name for rule in policy.rules]
    assert names[0] == "disk" and names.count("disk") == 1 and policy.rules[0].disk_factor == 1
    assert [getattr(policy.limits, key) for key in ("memory", "runtime", "delay")] == [
        65536,
        72 * 3600,
        60,
    ]
    assert policy.rules[-1].max_retries == 7


def test_each_mistake_gets_its_own_message(tmp_path):
    text = "version = 1\n[limits]\ndisk = 200\n"
    text += '[[rule]]\nname = "x"\nmax_retrys = 2\ncauses = ["memroy"]\n'
    with pytest.raises(CrabwrapError) as caught:
        load_policy(written(tmp_path, text))
    said = sorted(str(caught.value).replace(f"{tmp_path}/", "").splitlines())
    assert len(said) == 3
    assert said[0].startswith("p.toml: limits.disk") and "with a unit" in said[0]
    assert 'rule "x": causes' in said[1] and "Did you mean memory?" in said[1]
    assert 'rule "x": max_retrys' in said[2] and "Did you mean max_retries?" in said[2]


@pytest.mark.parametrize(
    "text, said",
    [
        ('version = 1\nextends = "p.toml"', "a cycle: p.toml extends p.toml"),
        ("#" * 2**21, "at most 1 MB"),
        (CLEAN.encode("utf-16"), "Save the file as UTF-8"),
        ("version = 1\nmax_retries = 1000", "at most"),
        (CLEAN + 'when = "wall < 5"', "Did you mean wall_s?"),
        (CLEAN + 'log = "("', "not a regular expression"),
        (CLEAN + 'handler = "cmsw-input"', "Did you mean cmssw-input?"),
    ],
    ids=range(7),
)
def test_refusals(tmp_path, text, said):
    with pytest.raises(CrabwrapError) as caught:
        load_policy(written(tmp_path, text))
    assert said in str(caught.value)
