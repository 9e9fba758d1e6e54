"""How each agent's store grows. A module named after a provider can replace `lay_out` or `grow`."""
