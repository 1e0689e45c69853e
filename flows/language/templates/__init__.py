"""Templates: text with expressions in it, each escaped for where it lands."""
