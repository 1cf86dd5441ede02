"""Keeping a mirror of one of Label Studio's projects up to date, and erasing what has left it."""
