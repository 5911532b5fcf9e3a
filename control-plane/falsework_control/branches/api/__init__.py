"""The routes of branches, their files, their ACLs and their imports."""
