"""Training an encoder on labelled crops."""
