"""The process that runs jobs, and outlives any browser tab."""
