"""What the hooks of all coding agents share: the `Host` record, answering an event, and installing."""
