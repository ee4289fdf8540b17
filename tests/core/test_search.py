"""The shortcuts that make a regex quick never change whether it matches."""

import random
import re

import pytest

from crabwrap.core.search import Search

PARTS = r"""
    a b ab . .* .* .*? .+ .{2,} (.*) (.+) \S* \S+ \s \s* \n a? a+ a{2,3} ^ $ \b \A \Z [^a] (a|b)
    (a|bb) (.*a|b+) (?:ab)* (a.*b) (?s:.*) (?i:A) (?=a) (?!b) (?<=a) (?<!b) | (a+)\1 (^.*a|\n)
""".split()  # noqa: SIM905


def test_it_agrees_with_re():
    chance = random.Random(1)
    for _ in range(4000):
        flags = chance.choice(["", "", "(?s)", "(?i)"])
        pattern = flags + "".join(chance.choices(PARTS, k=chance.randint(1, 5)))
        search, plain = Search(pattern), re.compile(pattern, re.M)
        for _ in range(15):
            text = "".join(chance.choices("aaabbA \n\n\r", k=chance.randint(0, 10)))
            assert bool(search.spans(text)) == bool(plain.search(text)), (pattern, text)


@pytest.mark.parametrize(
    "pattern", [".*x", "^.*x", "(?i).*x", ".+x", "(.*)x", r"\S*x", ".*a.*b.*", ".*a|.*b"]
)
def test_the_usual_regexes_need_no_time_limit(pattern):
    assert Search(pattern).is_quick


@pytest.mark.parametrize("pattern", [r"a\S*x", "(a+)+b", "(?=.*a)b", r"(a)\1", "(a|.){30}b"])
def test_any_other_gets_one(pattern):
    assert not Search(pattern).is_quick
