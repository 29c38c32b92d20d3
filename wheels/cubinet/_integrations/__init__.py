"""Plug-ins that inference frameworks load through their entry points."""
