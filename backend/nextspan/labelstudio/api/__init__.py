"""Calls to Label Studio: the client, our backend and its settings, predictions and their order."""
