"""The text operations behind `edit_file` and `write_file`."""
