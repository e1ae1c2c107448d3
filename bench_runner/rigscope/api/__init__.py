"""What `import rigscope` offers."""
