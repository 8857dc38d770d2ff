"""Users' tables: reading them, coding their columns as ports, and splitting their rows."""
