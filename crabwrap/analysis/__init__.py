"""Reading a DAG's present and past: status, history, replay and tune."""
