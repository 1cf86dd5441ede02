"""The config, the settings and the task data of a passage project."""
