"""HTCondor's file formats and programs."""
