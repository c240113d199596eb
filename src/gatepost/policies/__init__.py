"""Policies: rules with a default, callbacks, policy files in layers, and compositions of these."""
