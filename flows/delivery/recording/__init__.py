"""The journal row of a delivery."""
