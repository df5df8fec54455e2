"""Video in, sightings out. Knows no database and no UI."""
