"""One module for each HTTP API. `crew.teamfile.providers` lists them."""
