"""The commands under "Start here": trying Sayso and developing with it."""
