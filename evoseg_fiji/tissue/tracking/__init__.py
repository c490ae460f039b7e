"""Following cells through a film: matching frames, mending seeds, and the lineage."""
