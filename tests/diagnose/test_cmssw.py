"""The `cmssw-input` handler."""

import pytest

from crabwrap.core.evidence import Evidence
from crabwrap.core.outcome import Outcome
from crabwrap.diagnose.cmssw import diagnose

FILE = "/store/data/Run3/Muon/b.root"
LAST = "/store/data/Run3/Muon/last.root"


def log(message, opened=LAST, error="[a] Fatal Root Error: @SUB=TFile::Read"):
    lines = [
        "12:00 Successfully opened file root://x.example//store/data/first.root",
        f"12:01 Successfully opened file root://x.example/{opened}?tried=y",
        "----- Begin Fatal Exception 12:02 -----",
        error,
        message,
        "",
        "----- End Fatal Exception -----",
        "12:03 Successfully opened file root://x.example//store/data/later.root",
    ]
    return "".join(f"== CMSSW: {line}\n" for line in lines)


def found(text, *logs):
    evidence = Evidence(directory=".", logs=[str(path) for path in logs])
    findings = diagnose(Outcome(node="A", exit_code=85, log=text), evidence)
    return findings and (findings["bad_file"], findings["bad_file_kind"], findings.get("code"))


@pytest.mark.parametrize(
    "spelling",
    [
        str,
        lambda text: text.replace("== CMSSW: ", ""),
        lambda text: text.replace(" ", " \t ").replace("\n", "\r\n\r\n"),
    ],
)
@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (f"file root://x.example/{FILE} is truncated at 9 bytes", (FILE, "truncated", 8022)),
        (f"File: root://x.example/{FILE} at byte:7, badread=1", (FILE, "corrupted", 8022)),
        ("fNbytes = 1, fKeylen = 2", (LAST, "suspicious", None)),
        ("A list is accessing an object (0x2) already deleted (list name = TList)", {}),
        ("error writing to output.root", {}),
    ],
)
def test_the_kinds(message, expected, spelling):
    assert found(spelling(log(message))) == expected


@pytest.mark.parametrize("area", ["user", "group"])
def test_private_files_count_only_if_they_are_rucios(area):
    private, known = f"/store/{area}/me/a.root", f"/store/{area}/rucio/me/a.root"
    assert found(log(f"File: {private} at byte:7")) == {}
    assert found(log("fNbytes = 1", opened=private)) == {}
    assert found(log(f"File: /store/test/xrootd/T2_XX_A{private} at byte:7")) == {}
    assert found(log(f"File: {known} at byte:7")) == (known, "corrupted", 8022)


def test_other_exceptions_find_nothing():
    assert found(log(f"Input file {FILE} could not be opened.", error="Additional Info:")) == {}
    assert found(None) == {}


def test_a_tail_that_lost_the_start_of_the_exception():
    assert found(log(f"File: {FILE} at byte:7").split("12:02")[1])[0] == FILE


def test_the_log_files_come_before_the_outcomes_tail(tmp_path):
    (tmp_path / "out").write_text("nothing here\n")
    (tmp_path / "err").write_bytes(b"\xff\n" + log(f"File: {FILE} at byte:7").encode())
    logs = (tmp_path / name for name in ("gone", "out", "err"))
    assert found(log("fNbytes = 1"), *logs)[0] == FILE


def test_the_end_of_a_huge_log_is_read(tmp_path):
    with open(tmp_path / "out", "wb") as file:
        file.seek(10 * 2**30)
        file.write(b"\n" + log("fNbytes = 1").encode())
    assert found(None, tmp_path / "out")[0] == LAST
