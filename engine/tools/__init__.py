"""Looking inside a network: its sizes, its ops and its heat maps."""
