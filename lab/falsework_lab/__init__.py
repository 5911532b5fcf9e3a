"""An emulated data centre for trying, testing and measuring Falsework."""
