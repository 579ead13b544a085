"""The algorithms, on arrays. `jfault.methods.base` says what a method is, and every other module is one."""
