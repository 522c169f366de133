"""`lowtide bench`: Lowtide and the usual assembly of its parts, on the same machine and clips."""
