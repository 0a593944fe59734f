"""One module for each kind of benchmark. Each has add_arguments, and prepare, which gives a results.Measure."""
