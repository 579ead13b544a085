"""What the experiments compare jfault with. Each is a method in one file, as a user would write it."""
