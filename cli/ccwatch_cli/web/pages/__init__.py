"""The pages. Each reads its parameters, calls the service, and renders a template."""
