"""Each use case, written once for the pages, the routes and the command line."""
