"""The figures that we state of a project, which the review and an export both need."""
