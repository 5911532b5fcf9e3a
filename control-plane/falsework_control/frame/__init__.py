"""What every app is built on: records, problems, pages, state machines and reconcilers."""
