"""Wrapping a DAG, submitting it, and starting its failed nodes again."""
