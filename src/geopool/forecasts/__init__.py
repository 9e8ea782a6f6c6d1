"""Tables of real forecasts: reading, pooling, scoring and fitting."""

from geopool.forecasts.data import Forecasts
from geopool.forecasts.fitting import Fit
from geopool.forecasts.reading import from_table, read
from geopool.forecasts.run import Pooled, pool

__all__ = ["Fit", "Forecasts", "Pooled", "from_table", "pool", "read"]
