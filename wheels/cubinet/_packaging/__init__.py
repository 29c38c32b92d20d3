"""The `cubinet-wheel` command, which packs an archive as a wheel."""
