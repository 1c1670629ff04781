"""A real agent with a scripted model, for `tracefence demo`. It needs no key and no network."""
