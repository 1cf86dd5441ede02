"""What is particular to Label Studio: its API, configs, results and task order."""
