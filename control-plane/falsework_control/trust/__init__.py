"""What each node's TPM shows that it has booted, and whether that is approved."""
