"""DAGs run for weeks across upgrades. Never edit the stored text here: add to it."""

import json

from offline import Offline

VERSION_1 = """
{"version": 1, "node": "A", "state": "waiting", "renewals": 0, "retries": 1, "resubmits": 1,
 "request": {"memory": 300}, "reason": "Retry 1 of 2 by rule other.",
 "is_scout": false, "history": [
  {"outcome": {"node": "A", "job_id": "70.0", "time": 1798207663, "hold_code": 21,
               "hold_subcode": 102, "host": "wn-a", "memory_mb": 128, "memory_used_mb": 150},
   "decision": {"node": "A", "action": "retry", "rule": "memory", "cause": "memory", "retries": 1,
                "memory_mb": 300, "grown": ["memory"], "policy": "1dfae6294989"},
   "decided": 1798207663.7, "run": 1, "signature": "313a1f59"},
  {"resubmit": {"node": "A", "resubmit": true, "cpus": 2, "deny_sites": ["Far"]}, "run": 1},
  {"outcome": {"node": "A", "job_id": "71.0", "time": 1798207700, "exit_code": 1, "memory_mb": 300},
   "decision": {"node": "A", "action": "retry", "rule": "other", "cause": "exit", "retries": 1,
                "resubmits": 1, "memory_mb": 300, "policy": "1dfae6294989"},
   "decided": 1798207700.2, "run": 1, "signature": "0a0b0c0d"}]}
"""


def test_a_node_of_format_1_goes_on_where_it_was(tmp_path):
    dag = Offline(tmp_path)
    path = dag.state / "nodes/A.json"
    path.write_text(VERSION_1)
    assert [dag.attempt(1), dag.attempt(1)] == [1, 2]
    assert "request_cpus = 2" in dag.submit_text() and '"Far"' in dag.submit_text()
    stored = json.loads(path.read_text())
    assert stored["history"][:3] == json.loads(VERSION_1)["history"]
    assert (stored["retries"], stored["resubmits"], stored["request"]) == (2, 1, {"memory": 300})
