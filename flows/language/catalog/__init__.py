"""What a catalog holds, and how a flow is checked against it: manifests and filter packages."""
