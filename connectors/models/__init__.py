from connectors.models.catalog import Artifact

__all__ = ["Artifact"]
