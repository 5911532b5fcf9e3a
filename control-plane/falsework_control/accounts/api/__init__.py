"""The routes of accounts, one module a noun."""
