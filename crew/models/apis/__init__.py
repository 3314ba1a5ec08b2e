"""One module for each HTTP API. `crew.teamfile.apis` lists them."""
