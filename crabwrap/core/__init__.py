"""The decisions. Nothing here has I/O, a clock or randomness of its own."""
