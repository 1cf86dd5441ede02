"""Tokens, sentences, spans and users' files."""
