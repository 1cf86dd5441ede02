"""The work itself. A job is given a project, and is safe to repeat or cut short."""
