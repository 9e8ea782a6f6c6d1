"""The root Hydra config, and the config groups that ship with geopool."""
