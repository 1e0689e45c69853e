"""From a flow's text to a checked program. No Django, no I/O."""
