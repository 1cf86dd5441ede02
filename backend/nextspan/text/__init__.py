"""Tokens, sentences, spans and corpus files."""
