"""`falsework doctor`: what usually goes wrong in an installation, and how to mend it."""
