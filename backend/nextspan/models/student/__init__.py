"""A fast tagger's student: a small network that stands in for the encoder on the easy sentences."""
