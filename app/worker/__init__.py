"""The process that runs jobs and live cameras, and outlives any browser tab."""
