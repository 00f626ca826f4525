"""The probe: the part of Workbench that runs inside a program, in the program's own Python (3.10 or later).

It uses the standard library and what a framework itself brings, and imports nothing else of Workbench. A program gets
it under the name `_workbench_probe`, so its imports are relative. It tells the *host*, over the *link*, of each call
before and after it is made. Those two moments are *boundaries*, where the state is also reported and put right.
"""
