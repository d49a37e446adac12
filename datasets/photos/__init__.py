"""From image files to pixels: decoding, conforming and the cache."""
