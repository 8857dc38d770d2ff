"""What is known of a core, for the terminal, report.json and report.html."""
