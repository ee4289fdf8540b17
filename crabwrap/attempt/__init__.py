"""Prepares an attempt and settles it, for every caller: the hooks, the API and the commands."""
