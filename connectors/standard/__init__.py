"""The connectors that come with Farend. Each is a folder with a manifest.yaml."""
