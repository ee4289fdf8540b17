"""The runner's half on the access point. Its other half is `crabwrap.worker`."""
