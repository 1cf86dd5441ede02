"""What each source of labels says of a token, how far it is trusted, and what follows from all.

Like a round, this touches no network and stores nothing.
"""
