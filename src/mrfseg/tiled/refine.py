"""The public `refine`."""

from mrfseg.jobs import refine as job
from mrfseg.tiled import at_any_size

refine = at_any_size(job.refine, "refining")
