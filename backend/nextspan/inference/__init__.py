"""A finished tagger at work, with no Label Studio: thresholds for a recall, and redaction."""
