"""Naming the mistake behind a failed check.

A candidate mistake is undone, in the answer or in the problem, and is named only if the KKT check
then passes. `search` tries the mistakes of `numbers` and `formulations`, alone and together.
"""
