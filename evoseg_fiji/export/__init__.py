"""Results on disk and on screen: result folders and their records, meshes and reports."""
