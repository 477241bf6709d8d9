"""The methods of `solve`. All follow `interface.Method`, and none calls the dispatcher."""
