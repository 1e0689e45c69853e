"""Catalogs: where manifests, bindings and filter packages come from, and what is checked on the way in."""
