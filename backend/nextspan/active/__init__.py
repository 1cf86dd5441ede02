"""Active learning: one round, its incremental form, and the positive set."""
