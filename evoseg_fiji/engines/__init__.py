"""Engines turn parameters and seeds into surfaces, behind one protocol."""
