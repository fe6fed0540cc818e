"""Views that are worked out from the metadata."""
