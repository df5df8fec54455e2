"""The `crosscam` command. Heavy imports wait inside commands, so that it starts quickly."""
