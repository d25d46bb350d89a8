"""What the rows mean to an audit, and its two passes over them."""
