"""Reading and writing JSON, so that numbers keep their digits and all parsers agree."""
