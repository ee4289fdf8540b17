"""Reads a report's HTML, for the tests that need no browser."""

import html
import json
import re

from invoke import invoke


class Page:
    def __init__(self, *sources, stdin=None):
        result = invoke(["report", *sources, "-o", "-"], input=stdin)
        assert result.exit_code == 0, result.stderr
        self.html = result.stdout
        self.text = _text(re.sub(r"(?s)<(script|style)\b.*?</\1>", "", self.html))

    def all(self, pattern):
        return [_text(found) for found in re.findall(f"(?s){pattern}", self.html)]

    @property
    def headline(self):
        return self.all("<h2>(.*?)</h2>")[0]

    @property
    def counts(self):
        return {
            state: int(n) for state, n in re.findall(r'"(\w+)" style="flex-grow: (\d+)', self.html)
        }

    def seconds(self, what):
        """The core-seconds that were `spent` or `wasted`."""
        return sum(map(float, self.all(f'<data id="{what}" value="(.*?)"')))

    def table(self, noun):
        """Each row's words and figures, by its name."""
        part = self.html.partition(f'id="by-{noun}"')[2].partition("</div>")[0]
        row = r"(?s)<b>(.*?)</b>.*?<small.*?>(.*?)</small>.*?<td>(.*?)</td>\s*<td>(.*?)</td>"
        return {name: tuple(map(_text, cells)) for name, *cells in re.findall(row, part)}

    @property
    def nodes(self):
        """Each troubled node's state and last error, by its name."""
        found = re.search('id="data">(.*?)</script>', self.html)
        data = json.loads(found[1]) if found else {"nodes": []}
        texts = data.get("texts")
        return {row[0]: (texts[row[2]].partition(",")[0], texts[row[5]]) for row in data["nodes"]}


def _text(markup):
    return " ".join(html.unescape(re.sub("<.*?>", " ", markup)).split())
