"""What workflows, activities and signals exchange. Temporal's histories hold these types."""
