<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="0" skipped="0" tests="1" time="0.857" timestamp="2026-12-25T10:52:11.125467+00:00" hostname="runner"><testcase classname="" name="test_import" time="0.000"><error message="collection failure">ImportError while importing test module 'test_import.py'.
Hint: make sure your test modules/packages have valid Python names.
Traceback:
python/lib/python3.11/importlib/__init__.py:126: in import_module
    return _bootstrap._gcd_import(name[level:], package, level)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
test_import.py:1: in &lt;module&gt;
    import no_such_module
E   ModuleNotFoundError: No module named 'no_such_module'</error></testcase></testsuite></testsuites>