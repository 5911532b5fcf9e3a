"""Each module here holds one app's workflows, which `test_interruptions` finds and runs."""
