"""Reading a table from a file, and naming the flag that would mend a misreading. Nothing is guessed."""
