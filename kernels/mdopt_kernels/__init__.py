"""The pair engine: arrays in, arrays out. Private to mdopt, which validates before it calls.

`interface` states what a back end does; `reference`, `cpu` and `cuda` each do it.
"""
