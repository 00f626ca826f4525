"""The conversation primitives: history, context, manager and loop, and the frame duplex with its wrappers.

The *journal* holds one branch's steps in memory and makes each change atomic. The *ledger* is the handler that
stores them. A *turn* is the work that follows one user message. The *gate* is awaited around each model and tool
call; a breakpoint is the gate not yet open.
"""
