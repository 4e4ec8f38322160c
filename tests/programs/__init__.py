"""End-to-end tests, through the three programs. SHARDD_BIN names their folder [build/bin]."""
