"""Finding rules that load but cannot do what their author meant, for `sayso policy check`."""
