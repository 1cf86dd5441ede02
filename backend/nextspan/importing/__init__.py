"""Users' files, or our sample, as Label Studio's tasks in a project with a fitting config."""
