"""The few words that the core's tests share."""

from crabwrap import Outcome, load_policy, replay

DEFAULT = load_policy("default")

# What HTCondor and DAGMan write when they remove a job on account of the whole DAG.
WITH_THE_DAG = [
    "removed because <OtherJobRemoveRequirements = DAGManJobId =?= 7> fired when job (7.0) was"
    " removed",
    "DAG Removed: User removed scheduler job from queue.",
    "DAG Abort: DAG is exiting and writing rescue file.",
]


def rules(*listed, **top):
    """A policy whose rules are named r0, r1 and so on."""
    return load_policy({"rule": [{"name": f"r{n}", **r} for n, r in enumerate(listed)], **top})


def actions(outcomes, policy=DEFAULT):
    return [decision.action for decision in replay(outcomes, policy)]


def last(outcomes, policy=DEFAULT):
    return replay(outcomes, policy)[-1]


def ended(**fields):
    """An outcome with these facts and no others."""
    return Outcome(node="A", **fields)


def lost(**fields):
    return ended(cause="lost", **fields)
