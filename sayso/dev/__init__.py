"""Everything on one machine: `sayso dev`, `sayso demo` and the Temporal server behind them."""
