from typing import Any, Mapping, Optional

from ..verdict import Judgement, failed, ok, unsupported

IN_PROGRESS = unsupported("the self-test is still in progress")


def judge(
    tool: str, text: str, code: Optional[int], options: Mapping[str, Any], cut: bool = False
) -> Judgement:
    if cut:
        return unsupported("cut short")
    return ok("exit 0") if code == 0 else failed(f"exit {code}")
