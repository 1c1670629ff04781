"""The built-in rules. To add one, write a function with `@rule` in the module that it fits."""
