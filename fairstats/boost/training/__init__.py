"""Growing the trees round by round, and steering them to their bounds."""
