"""The pytest plugin.

pytest loads `plugin` in every project that has taskspan installed. So that module, and all that it imports at its top,
loads no SDK and must work on pytest 6.2 and pluggy 0.13.
"""
