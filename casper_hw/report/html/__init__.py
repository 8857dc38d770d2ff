"""report.html: one file with its drawings inline, and no script."""
