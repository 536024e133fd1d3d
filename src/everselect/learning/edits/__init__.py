"""The user's edits, with the covering and the selecting that they call for.

An edit is a function of the `Period`, the knowledge base and its own arguments. It returns the new knowledge base and
its words for the log, such as "rejecting 'new-1'", or no words if there was nothing to do.
"""
