"""The steps of a round: reading, encoding, training and publishing."""
