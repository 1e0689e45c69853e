"""One module for each scenario. Its `run(rig)` yields rows of the table."""
