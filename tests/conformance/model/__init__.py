"""What the language means, in exact arithmetic. It shares no code with the product."""
