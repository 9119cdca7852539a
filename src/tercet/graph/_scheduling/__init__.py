"""Pure schedulers, which decide what runs next."""
