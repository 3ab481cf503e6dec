"""`Table`, its storage and its margins."""
