"""What a model is made of: at a glance (`Summary`), by module (`Breakdown`), and in full (`Contents`)."""
