"""What `eps` can be a limit on, a file for each."""
