"""Results made from given numbers, laid out as a sweep lays them out."""

import json

import numpy as np
import xarray as xr


def result(coords, *, keep_runs=True, better="low", precision="float64", **measures):
    """Each measure lies along `coords`, and then along runs if it has one more axis."""
    ds = xr.Dataset(coords=coords)
    runs = 1
    for name, values in measures.items():
        values = np.asarray(values, float)
        attrs = {"long_name": f"about {name}"} | ({"better": better} if better else {})
        if values.ndim == len(coords):
            ds[name] = tuple(coords), values, attrs
            continue
        runs = values.shape[-1]
        with np.errstate(invalid="ignore"):
            sem = values.std(-1, ddof=1) / runs**0.5 if runs > 1 else np.nan * values[..., 0]
        ds[f"{name}_mean"] = tuple(coords), values.mean(-1), attrs
        ds[f"{name}_sem"] = tuple(coords), sem
        if keep_runs:
            ds[name] = (*coords, "run"), values, attrs
            ds.coords["run"] = np.arange(runs)
    recipe = {name: np.asarray(values).tolist() for name, values in coords.items()}
    return ds.assign_attrs(
        geopool_format=1,
        geopool_kind="sweep",
        config=json.dumps({"model": "community", **recipe, "runs": runs, "seed": 7}),
        model="community",
        measures=" ".join(measures),
        precision=precision,
        problem="agents bias",
        runs=runs,
    )


def valley(keep_runs=True, runs=30):
    """Figure 5's dimensions. The best c is twice the bias, and the best epsilon is 2."""
    coords = {"bias": [0.1, 0.3], "c": np.arange(11) / 10, "epsilon": np.arange(9) / 4}
    bias, c, epsilon = np.meshgrid(*coords.values(), indexing="ij")
    mean = 10 + 100 * bias + 40 * (c - 2 * bias) ** 2 + 3 * (2 - epsilon)
    rng = np.random.default_rng(0)
    noise = 5 * rng.normal(size=runs) + 0.7 * rng.normal(size=(*mean.shape, runs))
    brier = mean[..., None] + noise - noise.mean(-1, keepdims=True)
    return result(coords, keep_runs=keep_runs, brier=brier, speed=brier[:, ::-1])


def at_points(table, axes=None, *, ignored=(), **options):
    """A result along `point`, and then any other axes, for a table of named columns."""
    count = len(next(iter(table.values())))
    ds = result({"point": np.arange(count), **(axes or {})}, **options)
    ds = ds.assign_coords({name: ("point", values) for name, values in table.items()})
    return ds.assign_attrs(ignored=json.dumps(ignored))


def saved(ds, path):
    ds.to_netcdf(path, engine="netcdf4")
    return str(path)
