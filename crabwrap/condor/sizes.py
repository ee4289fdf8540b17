"""A kind's size as a macro of learned.macros, and as an expression for the jobs in the queue."""

from __future__ import annotations

import re

from crabwrap.core.learn.knowledge import TERMS
from crabwrap.core.units import round_up

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.condor.requests import Request
    from crabwrap.core.learn.knowledge import Size


def macro_of(resource: str, size: Size) -> str:
    """As `Size.for_input`. A submit file that gives no input's size gets the usual amount."""
    if not size.slope:
        return str(round_up(size.amount))
    usual = float(size.input_mb)
    given = f"max({{$(crabwrap_input:{usual}), {size.least_input_mb}}})"
    scale = f"pow({given} / {usual}, {size.slope})"
    amount = f"quantize({size.amount} * {scale}, {TERMS[resource].step})"
    return f"min({{{round_up(size.most)}, max({{{round_up(size.least)}, {amount}}})}})"


def in_queue(request: Request, macro: str | None) -> str:
    """In the attribute's unit. With no macro, a lowered job gets its own request back."""
    if macro is None:
        return f"(CrabwrapOwn{request.attribute} ?: 0)"
    if macro.isdigit():
        return str(round_up(int(macro) / request.unit))
    amount = re.sub(r"\$\(crabwrap_input:([^)]*)\)", r"(CrabwrapInput ?: \1)", macro)
    return f"ceiling({amount} / {float(request.unit)})"
