"""What is stored of a project."""
