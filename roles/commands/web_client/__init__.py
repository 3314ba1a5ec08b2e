"""The web client behind the web commands: allowed addresses, downloads, pages, search and cloning."""
