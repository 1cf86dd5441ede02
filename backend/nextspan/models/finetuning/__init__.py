"""A fine-tuned transformer that plain `transformers` loads."""
