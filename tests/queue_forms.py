"""Every form of `queue`, with the arguments that condor_submit gives its jobs.

tests/pool/test_submit_files.py holds both condor_submit and crabwrap to these.
"""

from dataclasses import dataclass, field

IDS = "arguments = $(Process) $(ProcId) $(Row) $(ItemIndex) $(Step)"
X = "arguments = $(Process) $(Row) $(Step) $(x)"
FILES = {"data/a.in": "", "data/b c.in": "", "data/d.in/e": "", "data/f.txt": "", "data/Z.in": ""}
ODD = [
    'say ""hi""', "it''s", "two  spaces", "back\\slash", "$HOME $", "# no comment", "é 日本\xa0",
    "same", "same", "ALL_NODES", "a+b", "-n", "../up", "job_0", "DEFER", "x" * 3000,
]  # fmt: skip


@dataclass
class Form:
    text: str
    arguments: list
    files: dict = field(default_factory=dict)
    stdin: str = ""

    def write(self, folder, head):
        for name, text in {**self.files, "many.sub": f"{head}{self.text}\n"}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())


FORMS = {
    "bare": Form(f"{IDS}\nqueue", ["0 0 0 0 0"]),
    "count": Form(f"{IDS}\nQueue 2", ["0 0 0 0 0", "1 1 0 0 1"]),
    "expression": Form(
        "n = 3\nnext = $(Process) + 1\n"
        "arguments = $INT(next,%03d) $INT(Process) $CHOICE(Process,a,b)\nqueue ($(n) - 2) * 2",
        ["001 0 a", "002 1 b"],
    ),
    "in": Form(f"{IDS} $(Item)\nQUEUE IN (a, b)", ["0 0 0 0 0 a", "1 1 1 1 0 b"]),
    "steps": Form(
        f"{X}\nqueue 2 x in [1:] a b\\ c", ["0 1 0 b\\", "1 1 1 b\\", "2 2 0 c", "3 2 1 c"]
    ),
    "lines": Form(f"{X}\nqueue x in ( a\n # no\n b,\n)", ["0 0 0 a", "1 1 0 b"]),
    "from": Form(
        "list = l.txt\narguments = $(x)-$(y)\nqueue x, y from $(list)",
        ["a-1", "b-2, 3"],
        {"l.txt": "a 1\r\n  b,\t2, \\\r\n 3"},
    ),
    "inline": Form(
        "arguments = $(x)-$(y)\r\nqueue x y from [::2] (\r\n a 1\r\n# no\r\n b 2\r\n c 3 4\r\n)\r",
        ["a-1", "c-3 4"],
    ),
    "command": Form(f"{X}\nqueue x from [-2:] seq 5 7 |", ["0 1 0 6", "1 2 0 7"]),
    "stdin": Form(f"{X}\nqueue x from -", ["0 0 0 a", "1 1 0 b c"], stdin="a\nb c\n"),
    "matching": Form(
        "arguments = $Fn(Item):$Fx(Item):$Fp(Item)\nqueue matching data/[ad].in",
        ["a:.in:data/", "::data/d.in/"],
        FILES,
    ),
    "files": Form(
        f"{X}\nqueue x matching files [1:] data/[^a]*.in data/*n",
        ["0 1 0 data/b c.in", "1 2 0 data/a.in"],
        FILES,
    ),
    "dirs": Form(f"{X}\nqueue x matching dirs data/* m*", ["0 0 0 data/d.in/"], FILES),
    "several": Form(
        "arguments = $(Process) a\nqueue\narguments = $(arguments) b\n"
        "arguments = $(arguments) $(x)\nqueue x in c\nif defined nothing\n y = no\nelse\n y = e\n"
        "endif\narguments = $(Process) $(y)\nqueue\ny = f\nqueue",
        ["0 a", "1 a b c", "2 e", "3 f"],
    ),
    "commands": Form("queue arguments from (\n-n 1\n-n $(Process)\n)", ["-n 1", "-n 1"]),
    "own names": Form(
        "step = fit\ninclude : more.inc\nqueue row in (r)",
        ["fit r 0 many.sub"],
        {"more.inc": "arguments = $(Step) $(Row) $(Process) $(SUBMIT_FILE)\n"},
    ),
    "odd": Form(
        """arguments = "'$(x)'"\nqueue x from odd.txt""",
        [item.replace('""', '"').replace("''", "'") for item in ODD],
        {"odd.txt": "\n".join(ODD) + "\n"},
    ),
}
