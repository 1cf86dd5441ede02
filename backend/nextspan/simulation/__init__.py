"""The headless simulator: learning curves from a labelled corpus."""
