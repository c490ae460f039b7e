"""Results that can be saved, shown and edited."""
