"""Allow rules, learnt from what people have decided."""
