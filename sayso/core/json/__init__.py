"""Reading and writing JSON, so that numbers keep their digits and every parser reads the same."""
