"""Search filters, score normalization, thresholds and result types."""
