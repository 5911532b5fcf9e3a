"""The Falsework API client, and the `falsework` command that is built on it."""
