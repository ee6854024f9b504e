"""Write a foldhost projection: put `@projection` on a fold in `projection.py`."""

from ._event import Event, Link
from ._projection import Context, Emit, LinkTo, Projection, projection

__all__ = ["Context", "Emit", "Event", "Link", "LinkTo", "Projection", "projection"]
