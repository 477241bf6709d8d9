"""`solve`. Start at `api`, then read `dispatch`, which chooses among the `methods`."""
