"""The optional abilities of a provider. An agent that has one subclasses its part."""
