"""Coding agents. Each has one file here, which holds its `Host` record."""
