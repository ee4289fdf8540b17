r"""Finds a rule's regex in a log, without the backtracking that a long line causes.

`re` tries `.*X` from every character to the end of its line, so a progress bar of 256 KB takes
minutes. But a rule asks only whether there is a match, which allows two exact shortcuts:

- A repeat at the start needs only its least count: `\S*x` is found wherever `x` is.
- In `a.*b`, if no `b` follows a line's first `a`, none follows a later one. So the regex is cut
  into pieces at each `.*`, and they are found one after the other.

Other regexes can still be slow. `attempt/matches.py` gives those a time limit.
"""

from __future__ import annotations

import re
from functools import lru_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    Item = tuple[Any, Any]  # of a parsed regex: an operation and its arguments
    Span = Sequence[int]  # a start and an end

# `re` has no public parser. Its own got new names in Python 3.11.
_parser: Any = vars(re).get("_parser") or vars(re)["sre_parse"]
_compiler: Any = vars(re).get("_compiler") or vars(re)["sre_compile"]
_REPEATS = (_parser.MAX_REPEAT, _parser.MIN_REPEAT)
_MOST_SLACK = 16  # between a piece's shortest and longest match, which bounds its backtracking


class Search:
    """One regex, in which `^` and `$` match at each line."""

    def __init__(self, pattern: str) -> None:
        tree = _parser.parse(pattern, re.M)
        self._state = tree.state
        self._dot_is_all = bool(tree.state.flags & re.S)
        refers_back = re.search(r"\\[1-9]|\(\?P=|\(\?\(", pattern)
        pieces = [list(tree)] if refers_back else self._cut(self._trimmed(tree))
        widths = [self._tree(piece).getwidth() for piece in pieces]
        self._widths = [least for least, _ in widths]
        # Whether its time is sure to be in proportion to the text.
        self.is_quick = not (refers_back or re.search(r"\{|\(\?<?[=!]", pattern)) and all(
            most - least <= _MOST_SLACK for least, most in widths
        )
        gap = list(_parser.parse(".*?"))
        self._pieces: list[re.Pattern[str]] = [
            _compiler.compile(self._tree(gap + piece if number else piece), re.M)
            for number, piece in enumerate(pieces)
        ]

    def spans(self, text: str) -> list[Span]:
        """Where the pieces of a match are. Empty if there is no match."""
        return self._from(text, 0, 0, len(text))

    def _from(self, text: str, number: int, start: int, latest: int) -> list[Span]:
        """The pieces from this one on, which begins between `start` and `latest`."""
        piece, width = self._pieces[number], self._widths[number]
        while start <= latest and (found := (piece.match if number else piece.search)(text, start)):
            end = found.end()
            span = (end - width if number else found.start(), end)
            if number == len(self._pieces) - 1:
                return [span]
            line_end = -1 if self._dot_is_all else text.find("\n", end)
            line_end = len(text) if line_end < 0 else line_end
            if rest := self._from(text, number + 1, end, line_end):
                return [span, *rest]
            start = line_end + 1 - width  # the first from which it would end on a later line
        return []

    def _tree(self, items: Sequence[Item]) -> Any:
        return _parser.SubPattern(self._state, list(items))

    def _trimmed(self, tree: Sequence[Item]) -> list[Item]:
        items = _ungrouped(tree)
        while items:
            operation, arguments = items[0]
            is_optional = operation in _REPEATS and arguments[0] == 0
            is_line_start = items[0] == (_parser.AT, _parser.AT_BEGINNING)
            if is_optional or (is_line_start and any(map(_is_gap, items[1:2]))):
                del items[0]
                continue
            if operation in _REPEATS:
                items[:1] = _least(items[0])
            elif operation is _parser.BRANCH:
                branches = [self._tree(self._trimmed(branch)) for branch in arguments[1]]
                items[0] = (operation, (None, branches))
            break
        return items

    def _cut(self, items: Sequence[Item]) -> list[list[Item]]:
        """Only after a piece of fixed width: then its first match is also the first to end."""
        pieces: list[list[Item]] = [[]]
        for item in items:
            if _is_gap(item) and len(set(self._tree(pieces[-1]).getwidth())) == 1:
                pieces[-1] += _least(item)
                pieces.append([])
            else:
                pieces[-1].append(item)
        return pieces


def _ungrouped(tree: Sequence[Item]) -> list[Item]:
    """Without the brackets that set no flag."""
    items = []
    for operation, arguments in tree:
        is_plain = operation is _parser.SUBPATTERN and not any(arguments[1:3])
        items += _ungrouped(arguments[3]) if is_plain else [(operation, arguments)]
    return items


def _is_gap(item: Item) -> bool:
    """Whether it is `.*`, `.+` or the like."""
    operation, arguments = item
    is_endless = operation in _REPEATS and arguments[1] == _parser.MAXREPEAT
    return is_endless and list(arguments[2]) == [(_parser.ANY, None)]


def _least(repeat: Item) -> list[Item]:
    operation, (least, _, body) = repeat
    return [(operation, (least, least, body))] if least else []


@lru_cache(maxsize=256)
def search_for(pattern: str) -> Search:
    return Search(pattern)
