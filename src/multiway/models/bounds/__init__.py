"""What released margins disclose about the cells of a table."""

from multiway.models.bounds.result import Bounds
from multiway.models.bounds.solve import bounds

__all__ = ["Bounds", "bounds"]
