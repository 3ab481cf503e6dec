"""One module per topic; each has `rows()`, which yields its timings."""
