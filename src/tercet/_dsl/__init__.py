"""What workflow code and task bodies call. Each durable call becomes a command for the engine."""
