"""What the rows mean to an audit, and its passes over them."""
