"""The graph of a traced function: its nodes, its operations, and its views as index maps."""
