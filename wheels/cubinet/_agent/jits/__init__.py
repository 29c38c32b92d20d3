"""The hooks for each JIT. Each takes the module that it changes."""
