"""Handlers: named diagnoses that add findings to a failed attempt's outcome."""
