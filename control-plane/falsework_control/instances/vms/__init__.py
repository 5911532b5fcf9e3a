"""What is different about an instance that is a VM."""
