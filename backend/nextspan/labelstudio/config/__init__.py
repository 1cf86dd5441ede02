"""A labelling config: its texts, its labels, and the controls of attributes and relations."""
