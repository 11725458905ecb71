"""What workflows, activities and signals exchange. Temporal's histories hold these types.

Whoever can read a run's history therefore sees ids, times, who decided on which request, a masked
one-line summary of each call that the workflow handles, the start of each masked result or error,
and the masked output. A workflow that is started or signalled directly in Temporal also holds what
was sent to it.
"""
