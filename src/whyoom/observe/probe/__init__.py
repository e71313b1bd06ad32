"""The view from inside the job. It reports facts and leaves every judgement to the analysis.

The probe is a guest in an interpreter that need not be whyoom's. It runs on Python 3.8 and later,
is loaded by path under the name `_whyoom` (hence the relative imports), and imports only what is
built in or already loaded: anything else could be shadowed by the job's own files, or change what
the job's later imports do. All of it runs inside `guest.quietly`.
"""
