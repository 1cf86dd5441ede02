"""Active learning for named entity recognition inside Label Studio."""

__version__ = "0.1.0"
