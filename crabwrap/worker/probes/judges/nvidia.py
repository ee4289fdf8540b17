"""nvidia-smi: `--query-gpu` with a header, `-q`, or its plain table.

Only volatile ECC counts are faults. Aggregate ones span the card's life, and stay after the bad
memory has been mapped out.
"""

import re
from typing import Dict, List, Optional, Tuple

from ..verdict import Judgement, failed, failed_gpus, line_with, no_result, ok, unsupported

Readings = List[Tuple[str, Dict[str, str]]]  # each GPU's name, and its values by query field

LOST = (
    r"GPU is lost|fallen off the bus|requires reset|infoROM is corrupted"
    r"|Unable to determine the device handle for gpu.{0,60}Unknown Error"
)
FAULT_CODES = {
    8: "a GPU's power cables are not attached",
    10: "the kernel found an interrupt problem with a GPU",
    14: "a GPU's infoROM is corrupted",
    15: "a GPU has fallen off the bus",
    16: "a GPU requires a reset",
}
ECC = "ecc.errors.uncorrected.volatile"
# The field, the value that is a fault, and what it means.
FAULTS = (
    (r".*", r"\[?GPU requires reset\]?", "requires a reset"),
    (r".*", r"\[?GPU is lost\]?", "is lost"),
    (ECC + r".*", r"[1-9]\d*", "has uncorrected ECC errors"),
    (r"ecc\..*\.thresholdexceeded", "Yes", "has passed its limit of SRAM errors"),
    (r"remapped_rows\.failure", r"Yes|1", "could not remap a bad row"),
    (r"(remapped_rows|retired_pages)\.pending", r"Yes|1", "needs a reset to retire bad memory"),
    (r"reset_status\..*", "Yes", "requires a reset"),
    (r"gpu_recovery_action", r".*(Reset|Reboot|Drain).*", "needs recovery"),
    (r"pstate|temperature\.gpu", r"\[?Unknown Error\]?|ERR!", "does not answer"),
)
# The query field for each line of `-q` that we read, by its heading and name.
REPORT_FIELDS = (
    (r".*/Volatile/(.* Uncorrectable.*|Double Bit/Total)", ECC),
    (r".*/SRAM Threshold Exceeded", "ecc.sram.thresholdexceeded"),
    (r"Remapped Rows/Pending", "remapped_rows.pending"),
    (r"Remapped Rows/Remapping Failure Occurred", "remapped_rows.failure"),
    (r"Retired Pages/Pending.*", "retired_pages.pending"),
    (r"GPU Reset Status/.*", "reset_status.required"),
    (r"GPU Recovery Action", "gpu_recovery_action"),
    (r"Performance State", "pstate"),
)


def smi(text: str, code: Optional[int]) -> Judgement:
    readings, whole = _query(text)
    readings = readings or _report(text) or _table(text)
    faults: Dict[str, str] = {}
    for gpu, values in readings:
        for field, value in values.items():
            for fields, bad, meaning in FAULTS:
                if re.fullmatch(bad, value, re.IGNORECASE) and re.fullmatch(fields, field):
                    faults.setdefault(gpu, f"{meaning} ({field} is {value})")
    if faults:
        return failed_gpus(faults)
    lost = line_with(LOST, text)
    if lost or code in FAULT_CODES:
        return failed(lost or FAULT_CODES[code or 0])
    if not readings or code:
        return no_result(text)
    if not whole:
        return unsupported("a row is cut short")
    count = len({gpu for gpu, _ in readings})
    return ok(f"{count} GPU{'' if count == 1 else 's'} with no fault")


def _query(text: str) -> Tuple[Readings, bool]:
    header: List[str] = []
    readings: Readings = []
    whole = True
    for line in text.splitlines():
        cells = [cell.strip(' "') for cell in re.split("[,;\t]", line.rstrip(",;"))]
        fields = [cell.partition(" [")[0].lower() for cell in cells]
        if _is_header(fields):
            header = fields
        elif header and (len(cells) > 1 or len(header) == 1 or line.strip().isdigit()):
            values = dict(zip(header, cells))
            name = values.get("index") or values.get("uuid") or str(len(readings))
            readings.append((name, values))
            whole = whole and len(cells) >= len(header) and bool(cells[-1])
    return readings, whole


def _is_header(fields: List[str]) -> bool:
    known = r"index|uuid|name|pstate|gpu_\w+|(ecc|temperature|memory|pci|utilization)\..*"
    names = all(re.fullmatch(r"[a-z][\w.]*", field) for field in fields)
    return names and any(re.fullmatch(known, field) for field in fields)


def _report(text: str) -> Readings:
    readings: Readings = []
    headings: List[Tuple[int, str]] = []
    for line in text.splitlines():
        if re.fullmatch(r"GPU [0-9A-Fa-f]+:[0-9A-Fa-f:.]+", line):
            readings.append((line[4:], {}))
            headings = []
        elif readings:
            depth = len(line) - len(line.lstrip())
            name, _, value = (part.strip() for part in line.partition(" : "))
            headings = [heading for heading in headings if heading[0] < depth][:9] + [(depth, name)]
            path = "/".join(heading for _, heading in headings)
            for pattern, field in REPORT_FIELDS:
                if value and re.fullmatch(pattern, path):
                    readings.append((readings[-1][0], {field: value}))
    return [reading for reading in readings if reading[1]]


def _table(text: str) -> Readings:
    """Each GPU has a row that ends in its ECC count, then one of fan, temperature and state."""
    first = r"^\| +(\d+) [^|\n]*\| *[0-9A-Fa-f]+:[^|\n]*\|([^|\n]*)\|\n"
    rows = re.findall(first + r"\| *\S+ +(\S+) +(\S+)", text, re.MULTILINE)
    return [
        (gpu, {ECC: ecc.strip(), "temperature.gpu": heat, "pstate": state})
        for gpu, ecc, heat, state in rows
    ]
