"""Machines that may settle an approval."""
