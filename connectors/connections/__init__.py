"""A tenant's accounts at far ends: what is stored of them, and how their credentials reach a call."""
