"""Tells people when they are needed: notices, and the counts in DAGMan's job ad."""
