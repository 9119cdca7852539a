"""What a graph is: its nodes, edges, state schema and reducers."""
