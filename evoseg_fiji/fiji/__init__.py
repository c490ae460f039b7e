"""The Fiji front end: gateway, conversions and what the menu scripts call."""
