"""A project's labels as files: for `nextspan export`, and for the dashboard's download."""
