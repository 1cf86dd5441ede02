"""Models of what is said of spans: their attributes, their concepts and their relations."""
