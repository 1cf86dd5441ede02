"""Encoders, features, the CRF and its trainers."""
