"""A process that stays loaded, so that a coding agent's hook and wrapper need not load gatepost for each call.

The host starts the client (`client.py`). The resident (`server.py`) hands its connection to a worker (`worker.py`),
which runs the same code as `gatepost hook` and `gatepost wrapper`. A worker starts no command: the client does.

The client, and all that it imports, uses only the quickest parts of the standard library.
"""
