"""The classifier as one ONNX file that holds no row: the trees say which class, and a summary's balls how new.

The schema's scales are the extremes of real rows, and its fills their medians. So the file has neither: its thresholds
are in the user's units, and each node knows which way a gap goes.
"""
