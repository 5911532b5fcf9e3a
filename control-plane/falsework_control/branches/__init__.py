"""Trees of files whose every change is a version (Pfaff, section 5.3)."""
