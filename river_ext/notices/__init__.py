"""What a person is told of a fleet: `triage` decides, and a `receiver` is sent it."""
