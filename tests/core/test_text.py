"""The helpers for messages."""

import shlex

from crabwrap.core.text import (
    command_line,
    counted,
    did_you_mean,
    digest,
    nearest,
    printable,
    shortened,
    some,
)


def test_control_characters_are_spelt_out_unless_they_are_kept():
    assert printable("größe 1") == "größe 1"
    assert printable("é\x1b[31m\n") == "é\\x1b[31m\\n"
    assert printable("a\tb\n", keep="\n") == "a\\tb\n"


def test_a_long_text_loses_its_middle():
    assert shortened("abcdefghij", 10) == "abcdefghij"
    assert shortened("abcdefghijk", 10) == "abc...hijk"
    assert len(shortened("x" * 999)) == 400


def test_a_count_agrees_with_its_noun():
    assert [counted(n, "node") for n in (0, 1, 1200)] == ["0 nodes", "1 node", "1,200 nodes"]
    assert [counted(n, "retry", "retries") for n in (1, 2)] == ["1 retry", "2 retries"]


def test_a_long_list_is_cut_short():
    assert some(iter("abc")) == "a, b, c"
    assert some("abcd") == "a, b, c and 1 more"
    assert some("a" * 1201, most=1) == "a and 1,200 more"


def test_the_nearest_choice_is_found_whatever_its_case():
    assert nearest("   NORHT   ", ["South", "North"]) == "North"
    assert nearest("norht", ["North"], cutoff=0.9) is nearest("x", ["North"]) is None


def test_with_nothing_near_the_choices_are_listed():
    assert did_you_mean("dsik", iter(["memory", "disk"])) == "Did you mean disk?"
    assert did_you_mean("x", iter(["memory", "disk"])) == "Choose from: memory, disk."
    assert did_you_mean("x", map(str, range(32))).endswith("28, 29 and 2 more.")


def test_a_command_works_as_pasted():
    words = ["crabwrap", "resubmit", "my file.dag", "fit_*", "it's", ""]
    assert shlex.split(command_line(*words)) == words
    assert command_line("explain", "a.dag", "fit_*") == "explain a.dag 'fit_*'"
    assert command_line("é\n\udcff") == r"$'\xc3\xa9\x0a\xff'"


def test_a_digest_is_the_same_in_every_release():
    assert digest("123456789") == "cbf43926"  # the check value of CRC-32
    assert digest("123456789", 16) == "cbf43926" + digest("987654321")
    assert digest("") == "00000000"
    assert digest("\udcfe") != digest("\udcff")
