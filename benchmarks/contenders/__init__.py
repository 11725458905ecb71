"""The programs under test. Each runs in processes of its own."""
