"""The files that Label Studio exports and imports, read without a server."""
