"""Tables of real forecasts: reading, pooling, scoring and fitting."""
