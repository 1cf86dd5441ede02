"""Serving passages of long documents, as the tasks of a second project that we make and keep."""
