"""Finds archives and recordings, opens them, and launches their kernels."""
