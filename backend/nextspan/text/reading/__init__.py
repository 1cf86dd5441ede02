"""Users' files: `texts` reads what is to be labelled or tagged, and `corpus` what is labelled."""
