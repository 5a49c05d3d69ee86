"""Safe replacement of output files. Knows no table formats, and imports no NumPy.

`transaction.py` is the entry point. Locks, leases, ACLs and mount checks apply on Linux only.
"""
