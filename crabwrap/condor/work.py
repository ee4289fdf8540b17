"""Which of a description's settings say what its jobs do, and not where or for how long.

People edit the others to mend a hold. That makes no other job of one that has finished.
"""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from crabwrap.condor.submit import Description

_OF_THE_PLACE = (
    r"request_?(memory|disk)$|requirements$|rank$|priority$|periodic_|allowed_"
    r"|my\.(request(memory|disk)|maxruntime|jobflavour|jobdurationcategory|desired_sites)$"
)
# A request may be worked out from these, which are commands in their own right.
_OF_THE_JOB = {"arguments", "executable", "input", "request_cpus", "request_gpus"}


def keys_of_the_work(description: Description, keys: Collection[str]) -> set[str]:
    """Of these keys. A macro goes with the settings that use it."""
    given = description.all_raw()

    def used_by(some: Collection[str]) -> set[str]:
        return description.macros_in(" ".join(given.get(key, "") for key in some))

    of_the_place = {key for key in {*given, *keys} if re.match(_OF_THE_PLACE, key)}
    of_the_place |= used_by(of_the_place) - _OF_THE_JOB
    rest = {*given, *keys} - of_the_place
    return (rest | used_by(rest)) & set(keys)
