"""gpumf beside its peers. Run it with `benches/run`."""
