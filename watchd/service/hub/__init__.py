"""The operations on other machines."""
