"""The command line, the HTML report and the explorer. Nothing here computes a statistic."""
