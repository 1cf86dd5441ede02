"""`make demo`: a Label Studio of its own, with a sample project connected to nextspan."""
