<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
	<testsuite name="test_unit.Ops-20261225105217" tests="7" file="test_unit.py" time="0.019" timestamp="2026-12-25T10:52:17" failures="2" errors="2" skipped="2">
		<testcase classname="test_unit.Ops" name="test_add" time="0.013" timestamp="2026-12-25T10:52:17" file="test_unit.py" line="4"/>
		<testcase classname="test_unit.Ops" name="test_conv" time="0.001" timestamp="2026-12-25T10:52:17" file="test_unit.py" line="5">
			<failure type="AssertionError" message="1 != 2"><![CDATA[Traceback (most recent call last):
  File "test_unit.py", line 5, in test_conv
    def test_conv(self): self.assertEqual(1, 2)
                         ^^^^^^^^^^^^^^^^^^^^^^
AssertionError: 1 != 2
]]></failure>
		</testcase>
		<testcase classname="test_unit.Ops" name="test_shapes (size=1)" time="0.002" timestamp="2026-12-25T10:52:17" file="test_unit.py" line="13">
			<failure type="AssertionError" message="1 != 2"><![CDATA[Traceback (most recent call last):
  File "test_unit.py", line 15, in test_shapes
    with self.subTest(size=size): self.assertEqual(size, 2)
                                  ^^^^^^^^^^^^^^^^^^^^^^^^^
AssertionError: 1 != 2
]]></failure>
		</testcase>
		<testcase classname="test_unit.Ops" name="test_load" time="0.002" timestamp="2026-12-25T10:52:17" file="test_unit.py" line="6">
			<error type="OSError" message="library missing"><![CDATA[Traceback (most recent call last):
  File "test_unit.py", line 6, in test_load
    def test_load(self): raise OSError("library missing")
                         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
OSError: library missing
]]></error>
		</testcase>
		<testcase classname="test_unit.Ops" name="test_peer" time="0.000" timestamp="2026-12-25T10:52:17" file="test_unit.py" line="7">
			<skipped type="skip" message="one GPU"/>
		</testcase>
		<testcase classname="test_unit.Ops" name="test_known_bug" time="0.001" timestamp="2026-12-25T10:52:17" file="test_unit.py" line="9">
			<skipped type="XFAIL" message="expected failure: (&lt;class 'AssertionError'&gt;, AssertionError(None), &lt;traceback object at 0x7f424cc6c300&gt;)"/>
		</testcase>
		<testcase classname="test_unit.Ops" name="test_fixed_bug" time="0.000" timestamp="2026-12-25T10:52:17" file="test_unit.py" line="11">
			<error type="UnexpectedSuccess" message="Unexpected success: This test was marked as expected failure but passed, please review it"/>
		</testcase>
	</testsuite>
	<testsuite name="unittest.suite._ErrorHolder-20261225105217" tests="1" file="unittest/suite.py" time="0.000" timestamp="0001-01-01T00:00:00" failures="0" errors="1" skipped="0">
		<testcase classname="" name="setUpClass (test_unit.Device)" time="0.000" timestamp="0001-01-01T00:00:00">
			<error type="RuntimeError" message="no device"><![CDATA[Traceback (most recent call last):
  File "test_unit.py", line 18, in setUpClass
    def setUpClass(cls): raise RuntimeError("no device")
                         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
RuntimeError: no device
]]></error>
		</testcase>
	</testsuite>
</testsuites>
