"""The linear-chain CRF: its features, its trainers, its inference and what votes beside it."""
