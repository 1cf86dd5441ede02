"""One module for each kind of job. A job is given a project, and is safe to repeat or cut short."""
