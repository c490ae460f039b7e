"""A person's corrections of 3D cells: the engine regrows a few cells among fixed neighbours."""
