"""Reference distributions for simple samples, and the choice among them."""
