"""One module a noun. Each has an `app`, which `falsework.main` finds."""
