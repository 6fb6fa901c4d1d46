"""The table reader that all papers share. `reader.read_tables` is its entry point."""
