"""The exchange with a person: which rows to ask about, what their answers imply, and why a row got its class.

It reads the stored rows and the method's verdicts, and nothing else of a method, so it serves all of them alike.
"""
