"""The public `segment`."""

from mrfseg.jobs import segment as job
from mrfseg.tiled import at_any_size

segment = at_any_size(job.segment, "segmenting")
