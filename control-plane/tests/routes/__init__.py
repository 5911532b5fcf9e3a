"""Tests that go through every route of the API, whichever app it belongs to."""
