"""What runs on the worker. Standard library only, Python 3.6, relative imports."""
