"""The 3D workflow: seeds, fitness, search, labels and measures."""
