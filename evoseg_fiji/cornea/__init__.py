"""The cornea workflow: borders, cells, evolved polygons and indices."""
