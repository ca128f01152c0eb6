"""TrackState sources, track state and crop selection."""
