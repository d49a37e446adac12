"""Other algorithms, rewrite rules and stand-ins. None of them owns a variable."""
