"""The tables that share their sufficient statistics: listing, sampling and bounding them."""
