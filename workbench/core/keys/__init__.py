"""Keeping credentials out of what is written, and masks out of what is run.

A *key* is a credential whose value is known, from the environment or from settings. A *mask* is text that stands in
for something. A *reference* is a mask that says which key it was, so that the key can be put back. Text is a mask only
where its step lists it in `masks`; anywhere else it is somebody's words.
"""
