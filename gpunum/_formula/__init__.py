"""From a NumPy function to passes that the back ends run. docs/architecture.md has the outline."""
