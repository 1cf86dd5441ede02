"""The ML backend: routes, jobs, workers and what they store."""
