"""Writes dumps in the recorder's format, for what needs NCCL or needs no real run."""

import pickle


def entry(seq, state="completed", name="all_reduce", group="0", length=16):
    p2p = name.startswith(("send", "recv", "coalesced"))
    return {
        "pg_id": int(group),
        "process_group": (group, ""),
        "collective_seq_id": 0 if p2p else seq,
        "p2p_seq_id": seq if p2p else 0,
        "profiling_name": f"nccl:{name}",
        "input_sizes": [[length]],
        "input_dtypes": ["Float"],
        "state": state,
        "retired": state == "completed",
        "is_p2p": p2p,
    }


def dump(entries, groups):
    return {
        "pg_config": {name: {"ranks": str(list(ranks))} for name, ranks in groups.items()},
        "entries": [{"record_id": number, **one} for number, one in enumerate(entries)],
    }


def write_hang(folder, stuck, prefix="trace_", size=4):
    folder.mkdir(parents=True, exist_ok=True)
    for rank in range(size):
        entries = [entry(1)] + ([] if rank == stuck else [entry(2, "scheduled")])
        (folder / f"{prefix}{rank}").write_bytes(pickle.dumps(dump(entries, {"0": range(size)}), 2))
    return folder
