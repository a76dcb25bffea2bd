"""Plain functions and values that every other package may use. They know nothing of the SDK or of OpenTelemetry.

No data flows through this package. Its modules hold the rules that let taskspan live inside another's process.

Read `guard.py` first. It keeps a fault in taskspan from reaching the application.

- `patching.py` replaces methods of other libraries' classes, and `parameters.py` reads a function's signature.
- `imports.py` waits for the application to import a module.
- `locks.py` has the one lock for shared state. `recent.py` and `index.py` are containers that are used under it.
- `clock.py` gives the real time and polls until a deadline, and `time_limits.py` holds the lengths of the waits.
- `environment.py` reads variables, and checks the sizes, ages and folders that a user gives.
- `processes.py` names this process, so that another can tell whether it still runs.
"""
