"""What leaves with the user: a fine-tuned transformer, and the tagger inside spaCy."""
