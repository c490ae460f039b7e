"""Optimisers as ask/tell objects. They know nothing of images."""
