"""Plans of raises that close a gap."""
