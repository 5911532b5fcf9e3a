"""VM hosts, and the machines and volumes on them. It knows an instance only by its id."""
