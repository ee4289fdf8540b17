# {"held_for": ["memory"], "barred": "(member(TARGET.Machine ?: \"\", {\"wn-c.localhost\"}))"}
MY.CrabwrapBarred = (member(TARGET.Machine ?: "", {"wn-c.localhost"}))
crabwrap_memory_3ccddfd4 = 418
