"""Plugins > EvoSeg in Fiji: each entry turns a dialog and the open image into one call."""
