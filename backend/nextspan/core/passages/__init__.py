"""Passages of a long document: cutting them out, and joining their labels again."""
