"""Annotations and predictions, converted to and from labels on a plain text."""
