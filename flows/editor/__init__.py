"""Editing a flow: the diagram, the text edits behind it, and the language server."""
