"""From surfaces to labels."""
