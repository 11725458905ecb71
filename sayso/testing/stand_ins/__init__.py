"""A test's model, such as `scripted(...)`, in place of every model of an adopted agent."""
