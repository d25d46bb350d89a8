"""What every fitted model shares: its options, prediction, decisions, explanations and its audit."""
