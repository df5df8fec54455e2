"""Live cameras as a source: reading, recording, and keeping up with them."""
