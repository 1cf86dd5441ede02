"""What is due, and the processes that run it."""
