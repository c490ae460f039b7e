"""Readers and writers of images, ROIs, tables and result folders."""
