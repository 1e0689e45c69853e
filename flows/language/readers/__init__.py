"""How each type of value in a flow file or a manifest is read from its YAML node."""
