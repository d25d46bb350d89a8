"""From sums by group to an audit's tables."""
