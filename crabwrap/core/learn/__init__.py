"""What the whole DAG learns from each attempt. `door.py` is the one way in."""
