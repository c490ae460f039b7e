"""Many images in one call: planning, resuming and the summary."""
