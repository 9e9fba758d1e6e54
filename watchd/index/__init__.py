"""One index of what every agent said and saw. specs/index.md gives its format and its reasons."""
