"""An audit in words, and its tables as they are shown."""
