"""The Hydra config groups that ship with geopool."""
