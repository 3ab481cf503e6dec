"""Files and frames to `Table`."""
