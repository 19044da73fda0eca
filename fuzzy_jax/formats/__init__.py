"""Model files. The path's suffix selects the format."""

from fuzzy_jax.formats.storage import load, save

__all__ = ["load", "save"]
