"""The `cubinet-check` command, which tests the operators on this machine's GPU."""
