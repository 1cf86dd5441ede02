"""The commands that need a data folder or a Label Studio."""
